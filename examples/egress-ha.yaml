# Two proxies that carry the cluster's traffic to the tailnet. Many Services can share them.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: outbound
spec:
  type: egress
  replicas: 2
---
# Pods reach the tailnet device `orders-db` at orders-db.default.svc:5432.
apiVersion: v1
kind: Service
metadata:
  name: orders-db
  annotations:
    tailscale.com/proxy-group: outbound
    # Or tailscale.com/tailnet-ip, for an address.
    tailscale.com/tailnet-fqdn: orders-db.tail1234.ts.net
spec:
  type: ExternalName
  externalName: placeholder # The operator sets this.
  ports: # Only these are forwarded.
    - name: postgres
      port: 5432
