# Pods reach every port of a tailnet device at build-cache.default.svc.
apiVersion: v1
kind: Service
metadata:
  name: build-cache
  annotations:
    # Or tailscale.com/tailnet-ip, for a tailnet address or one behind a subnet router.
    tailscale.com/tailnet-fqdn: cache.tail1234.ts.net
spec:
  type: ExternalName
  # The operator points this at the proxy.
  externalName: placeholder
