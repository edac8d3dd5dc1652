# Opens one path to the whole internet. The tailnet's policy must give the proxy's tag the funnel attribute.
apiVersion: v1
kind: Service
metadata:
  name: payment-hooks
spec:
  selector:
    app: payment-hooks
  ports:
    - name: http
      port: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: payment-hooks
  annotations:
    tailscale.com/funnel: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [payment-hooks]
  rules:
    - http:
        paths:
          - path: /hooks
            pathType: Prefix
            backend:
              service:
                name: payment-hooks
                port:
                  number: 8080
