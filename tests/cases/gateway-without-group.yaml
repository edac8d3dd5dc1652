# expect: deny
# rule: gateway-no-group
# field: metadata.annotations[tailscale.com/proxy-group]
# why: only a group serves a Tailscale Service
# repair: hostname: git => proxy-group: gateways
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: gateways
spec:
  type: ingress
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: tailscale
spec:
  controllerName: tailkeeper.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: git
  namespace: default
  annotations:
    tailscale.com/hostname: git
spec:
  gatewayClassName: tailscale
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
