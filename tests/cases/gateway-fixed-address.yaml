# expect: deny
# rule: gateway-unsupported
# field: spec.addresses[0]
# why: the tailnet assigns addresses
# repair: addresses: [{value: 100.64.0.9}] =>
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
  addresses: [{value: 100.64.0.9}]
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
