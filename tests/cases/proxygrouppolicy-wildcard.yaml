# expect: warn
# rule: policy-group-unusable
# field: spec.ingress[0]
# why: an asterisk is not a wildcard
# repair: "*" => any-ingress
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-open
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: any-ingress
spec:
  type: ingress
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata:
  name: all-groups
  namespace: tenant-open
spec:
  ingress:
    - "*"
