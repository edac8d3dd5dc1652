# expect: warn
# rule: tailscale-service-tags
# field: metadata.annotations[tailscale.com/tags]
# why: the Tailscale Service gets the operator's default tag, and not its group's
# repair:   annotations: => \n  annotations:\n    tailscale.com/tags: tag:team
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: edge
spec:
  type: ingress
  tags: ["tag:team"]
---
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
  name: tagged
  namespace: default
  annotations:
    tailscale.com/proxy-group: edge
spec:
  ingressClassName: tailscale
  defaultBackend:
    service: {name: console, port: {number: 80}}
