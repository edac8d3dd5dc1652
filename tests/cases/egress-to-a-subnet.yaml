# expect: warn
# rule: service-target-routes
# field: metadata.annotations[tailscale.com/tailnet-ip]
# why: the proxy has no route to it
# repair:   annotations: => \n  annotations:\n    tailscale.com/proxy-class: routed
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: routed
spec:
  tailscale: {acceptRoutes: true}
---
apiVersion: v1
kind: Service
metadata:
  name: printer
  namespace: default
  annotations:
    tailscale.com/tailnet-ip: 192.168.7.20
spec:
  type: ExternalName
  externalName: placeholder
  ports: [{port: 631}]
