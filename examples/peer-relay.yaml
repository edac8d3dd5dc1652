# Two relays for devices that cannot connect directly. Each gets a public UDP load balancer.
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: relay
spec:
  replicas: 2
  # The tailnet's policy grants use of relays by tag.
  tags: [tag:k8s-relay]
