# expect: warn
# rule: name-takes-over
# field: metadata.name
# why: both need a Role of that name
# repair: audit => audit-egress
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: audit
spec:
  enableUI: true
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: audit
spec:
  type: egress
