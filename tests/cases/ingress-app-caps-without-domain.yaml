# expect: deny
# rule: app-caps-invalid
# field: metadata.annotations[tailscale.com/accept-app-caps]
# why: a capability starts with a domain
# repair: cap/editor => example.com/cap/editor
apiVersion: v1
kind: Service
metadata:
  name: wiki
  namespace: default
spec:
  ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: wiki
  namespace: default
  annotations:
    tailscale.com/accept-app-caps: example.com/cap/reader, cap/editor
spec:
  ingressClassName: tailscale
  tls: [{hosts: [wiki]}]
  defaultBackend:
    service: {name: wiki, port: {number: 80}}
