# expect: deny
# rule: gateway-listener-unsupported
# field: spec.listeners[0].hostname
# why: a Gateway answers to its tailnet name alone
# repair: hostname: git.example.com =>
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
      hostname: git.example.com
