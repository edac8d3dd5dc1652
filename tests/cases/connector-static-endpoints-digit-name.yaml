# expect: warn
# rule: connector-class-mismatch
# field: spec.proxyClass
# why: a Service's name cannot start with a digit
# repair: 1st-exit => first-exit
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: numbered-exit
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 30114
          endPort: 30115
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: 1st-exit
spec:
  exitNode: true
  proxyClass: numbered-exit
