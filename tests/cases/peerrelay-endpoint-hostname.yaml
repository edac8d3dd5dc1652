# expect: deny
# rule: peerrelay-endpoint-invalid
# field: spec.staticEndpoints[0]
# why: a config file takes only IP addresses
# repair: relay.example.com => 203.0.113.7
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: named-relay
spec:
  staticEndpoints:
    - relay.example.com:6969
