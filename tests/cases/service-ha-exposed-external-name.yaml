# expect: deny
# rule: service-proxygroup-unserved
# field: metadata.annotations[tailscale.com/proxy-group]
# why: a group needs a cluster IP to forward to
# repair: tailscale.com/proxy-group: alias-ingress =>
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: alias-ingress
spec:
  type: ingress
---
apiVersion: v1
kind: Service
metadata:
  name: alias
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/proxy-group: alias-ingress
spec:
  type: ExternalName
  externalName: placeholder
