# expect: deny
# rule: name-too-long
# field: metadata.name
# why: with its prefix, no revision hash fits in a label
# repair: -west-clust => s
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: relay-for-the-analytics-production-europe-west-clust
spec: {}
