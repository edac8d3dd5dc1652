# Relays at fixed addresses, through the AWS Load Balancer Controller. Entry i serves replica i.
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: pinned
spec:
  replicas: 2
  service:
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags: team=network
  aws:
    elasticIPs:
      - {allocationID: eipalloc-0a1b2c3d, subnetID: subnet-0a1b2c3d}
      - {allocationID: eipalloc-4e5f6a7b, subnetID: subnet-4e5f6a7b}
