# expect: deny
# rule: gateway-hostname-invalid
# field: metadata.annotations[tailscale.com/hostname]
# why: the name is one label
# repair: git.example.com => git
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
    tailscale.com/hostname: git.example.com
spec:
  gatewayClassName: tailscale
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
