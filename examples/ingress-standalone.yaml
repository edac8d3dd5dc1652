# Serves https://team-wiki.<tailnet>.ts.net to the tailnet, and redirects plain HTTP to it.
apiVersion: v1
kind: Service
metadata:
  name: team-wiki
spec:
  selector:
    app: team-wiki
  ports:
    - name: http
      port: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: team-wiki
  annotations:
    tailscale.com/http-redirect: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [team-wiki]
  defaultBackend:
    service:
      name: team-wiki
      port:
        name: http
