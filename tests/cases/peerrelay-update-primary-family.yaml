# expect: warn
# rule: peerrelay-primary-family
# field: spec.service.ipFamilies
# why: a Service's primary family is immutable
# repair: IPv6 => IPv4
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: turned-relay
spec:
  service:
    ipFamilies: [IPv4]
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: turned-relay
spec:
  service:
    ipFamilies: [IPv6]
