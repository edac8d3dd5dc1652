# A nameserver that resolves the ts.net names of egress targets for Pods.
# Forward the ts.net zone to the address that `kubectl get dnsconfig` shows.
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: ts-dns
spec:
  nameserver: {}
