# expect: warn
# rule: ha-hostname-duplicate
# field: metadata.name
# why: both come to team-a-db in the config of the group
# repair: name: a-db => name: b-db
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: v1
kind: Namespace
metadata:
  name: team
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: shared-egress
spec:
  type: egress
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: team-a
  annotations:
    tailscale.com/tailnet-ip: 100.64.0.12
    tailscale.com/proxy-group: shared-egress
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - name: postgres
      port: 5432
---
apiVersion: v1
kind: Service
metadata:
  name: a-db
  namespace: team
  annotations:
    tailscale.com/tailnet-ip: 100.64.0.12
    tailscale.com/proxy-group: shared-egress
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - name: postgres
      port: 5432
