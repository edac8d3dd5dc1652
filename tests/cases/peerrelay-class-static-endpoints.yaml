# expect: warn
# rule: proxyclass-partly-ignored
# field: spec.proxyClass
# why: a class's static endpoints only apply to ProxyGroups and Connectors
# repair: proxyClass: direct-relay => replicas: 1
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: direct-relay
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 30118
          endPort: 30119
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: classy-relay
spec:
  proxyClass: direct-relay
