# expect: warn
# rule: ingress-backend-scheme
# field: spec.defaultBackend.service.port
# why: the proxy would speak HTTP to a TLS port
# repair: number: 9000 => name: https
apiVersion: v1
kind: Service
metadata:
  name: console
  namespace: default
spec:
  ports: [{name: https, port: 9000, appProtocol: https}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: console
  namespace: default
spec:
  ingressClassName: tailscale
  defaultBackend:
    service: {name: console, port: {number: 9000}}
