# expect: warn
# rule: connector-replicas-zero
# field: spec.replicas
# why: no device serves the routes
# repair: replicas: 0 => replicas: 1
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: paused-exit
spec:
  exitNode: true
  replicas: 0
