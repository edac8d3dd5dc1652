# expect: warn
# rule: peerrelay-eip-duplicate
# field: spec.aws.elasticIPs[1].allocationID
# why: an Elastic IP attaches to one load balancer
# repair: 0a1b2c3d => 0b2c3d4e
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: twin-relay
spec:
  replicas: 2
  aws:
    elasticIPs:
      - allocationID: eipalloc-0a1b2c3d
        subnetID: subnet-0f9e8d7c
      - allocationID: eipalloc-0a1b2c3d
        subnetID: subnet-0f9e8d7c
