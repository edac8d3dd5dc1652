# expect: deny
# rule: peerrelay-endpoint-invalid
# field: spec.staticEndpoints[0]
# why: without brackets the port reads as part of the address
# repair: 2001:db8::7 => [2001:db8::7]
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: bare-relay
spec:
  staticEndpoints:
    - "2001:db8::7:6969"
