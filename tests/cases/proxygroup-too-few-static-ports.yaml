# expect: warn
# rule: proxygroup-class-mismatch
# field: spec.proxyClass
# why: each replica needs a port of its own
# repair: replicas: 3 => replicas: 2
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: two-ports
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 30700
          endPort: 30701
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: direct-pool
spec:
  type: ingress
  replicas: 3
  proxyClass: two-ports
