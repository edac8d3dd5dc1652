# expect: deny
# rule: tenant-policy-entry
# field: spec.egressTargets[0]
# why: addresses are granted by range, so a wildcard would match none
# repair: 100.64.8.* => 100.64.8.0/24
apiVersion: tailkeeper.dev/v1alpha1
kind: TenantPolicy
metadata:
  name: databases
spec:
  namespaceSelector:
    matchLabels:
      databases: "yes"
  egressTargets:
    - 100.64.8.*
