# A second tailnet, and egress proxies on it. Give it an OAuth client of that tailnet:
#
#   kubectl -n tailscale create secret generic partner-login --from-file=client_id --from-file=client_secret
#
# For workload identity, put `audience` in place of `client_secret`.
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata:
  name: partner
spec:
  credentials:
    secretName: partner-login
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: partner-egress
spec:
  type: egress
  tailnet: partner
