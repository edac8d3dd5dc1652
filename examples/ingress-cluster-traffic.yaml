# Pods can use this Ingress under its ts.net name too, given a DNSConfig. The proxy then runs privileged.
apiVersion: v1
kind: Service
metadata:
  name: token-issuer
spec:
  selector:
    app: token-issuer
  ports:
    - name: http
      port: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: token-issuer
  annotations:
    tailscale.com/experimental-forward-cluster-traffic-via-ingress: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [token-issuer]
  defaultBackend:
    service:
      name: token-issuer
      port:
        number: 8080
