# expect: warn
# rule: service-egress-port-ignored
# field: spec.ports[0].targetPort
# why: traffic reaches the target on port
# repair: 6432 => 5432
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: pooler-egress
spec:
  type: egress
---
apiVersion: v1
kind: Service
metadata:
  name: pooler
  namespace: default
  annotations:
    tailscale.com/tailnet-ip: 100.64.0.11
    tailscale.com/proxy-group: pooler-egress
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - name: postgres
      port: 5432
      targetPort: 6432
