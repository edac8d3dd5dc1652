# expect: warn
# rule: foreign-setting-ignored
# field: metadata.annotations[cert-manager.io/cluster-issuer]
# why: the proxy gets its own certificate
# repair: cert-manager.io/cluster-issuer => example.com/note
apiVersion: v1
kind: Service
metadata:
  name: console
  namespace: default
spec:
  ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: console
  namespace: default
  annotations:
    cert-manager.io/cluster-issuer: acme
spec:
  ingressClassName: tailscale
  defaultBackend:
    service: {name: console, port: {number: 80}}
