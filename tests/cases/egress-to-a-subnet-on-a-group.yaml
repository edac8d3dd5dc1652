# expect: warn
# rule: service-target-routes
# field: metadata.annotations[tailscale.com/tailnet-ip]
# why: the group's class decides
# repair: group: plain => group: routed
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: routed
spec:
  tailscale: {acceptRoutes: true}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: routed
spec:
  type: egress
  proxyClass: routed
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: plain
spec:
  type: egress
---
apiVersion: v1
kind: Service
metadata:
  name: printer
  namespace: default
  annotations:
    tailscale.com/tailnet-ip: 192.168.7.20
    tailscale.com/proxy-group: plain
spec:
  type: ExternalName
  externalName: placeholder
  ports: [{port: 631}]
