# expect: warn
# rule: route-hostname-ignored
# field: spec.hostnames[1]
# why: only the tailnet name is served
# repair: , git.example.com] => ]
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
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: forge
  namespace: default
spec:
  parentRefs:
    - name: git
  hostnames: [default-git, git.example.com]
  rules:
    - backendRefs:
        - name: forge
          port: 80
