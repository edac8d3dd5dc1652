# expect: warn
# rule: connector-class-mismatch
# field: spec.proxyClass
# why: each replica needs a node port of its own
# repair: replicas: 3 => replicas: 2
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: two-exits
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 30110
          endPort: 30111
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: three-exits
spec:
  exitNode: true
  proxyClass: two-exits
  hostnamePrefix: three-exits
  replicas: 3
