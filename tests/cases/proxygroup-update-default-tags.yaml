# expect: allow
# why: spelling out the default changes nothing
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: tagged-pool
spec:
  type: egress
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: tagged-pool
spec:
  type: egress
  tags:
    - tag:k8s
