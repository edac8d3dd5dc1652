# expect: warn
# rule: peerrelay-endpoint-duplicate
# field: spec.staticEndpoints[1]
# why: an address has one port
# repair: 203.0.113.7 => 203.0.113.8
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: echo-relay
spec:
  staticEndpoints:
    - 203.0.113.7:6969
    - 203.0.113.7:7070
