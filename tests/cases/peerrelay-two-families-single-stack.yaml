# expect: deny
# rule: peerrelay-service-invalid
# field: spec.service.ipFamilies
# why: the API server refuses such a Service
# repair: SingleStack => PreferDualStack
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: torn-relay
spec:
  service:
    ipFamilyPolicy: SingleStack
    ipFamilies: [IPv4, IPv6]
