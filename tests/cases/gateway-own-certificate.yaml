# expect: warn
# rule: gateway-setting-ignored
# field: spec.listeners[0].tls.certificateRefs
# why: proxies get the tailnet's certificate
# repair: tls: {certificateRefs: [{name: git}]} =>
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: gateways
spec:
  type: ingress
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: git
  namespace: default
  annotations:
    tailscale.com/proxy-group: gateways
spec:
  gatewayClassName: tailscale
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      tls: {certificateRefs: [{name: git}]}
