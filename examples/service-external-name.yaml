# Puts a host that only the cluster can reach, such as a managed database, on the tailnet as reports-rds.
apiVersion: v1
kind: Service
metadata:
  name: reports-rds
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: reports-rds
spec:
  type: ExternalName
  externalName: reports.rds.example.com
