# expect: deny
# rule: connector-hostname-and-prefix
# field: spec
# why: only one can name the device
# repair: hostname: edge-exit =>
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: edge-exit
spec:
  exitNode: true
  hostname: edge-exit
  hostnamePrefix: edge
