# expect: deny
# rule: service-egress-type
# field: spec.type
# why: a group serves only ExternalName Services
# repair: type: ClusterIP => type: ExternalName\n  externalName: placeholder
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: ledger-egress
spec:
  type: egress
---
apiVersion: v1
kind: Service
metadata:
  name: ledger
  namespace: default
  annotations:
    tailscale.com/tailnet-ip: 100.64.0.10
    tailscale.com/proxy-group: ledger-egress
spec:
  type: ClusterIP
  ports:
    - name: postgres
      port: 5432
