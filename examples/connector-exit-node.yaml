# Tailnet devices that choose cluster-exit reach the internet through the cluster.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: cluster-exit
spec:
  hostname: cluster-exit
  exitNode: true
