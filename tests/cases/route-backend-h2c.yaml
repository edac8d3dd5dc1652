# expect: warn
# rule: route-backend-h2c
# field: spec.rules[0].backendRefs[0]
# why: proxies use HTTP/2 without TLS only for gRPC
# repair: kubernetes.io/h2c => http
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
---
apiVersion: v1
kind: Service
metadata:
  name: forge
  namespace: default
spec:
  ports:
    - port: 80
      appProtocol: kubernetes.io/h2c
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: forge
  namespace: default
spec:
  parentRefs:
    - name: git
  rules:
    - backendRefs:
        - name: forge
          port: 80
