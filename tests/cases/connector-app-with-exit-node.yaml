# expect: deny
# rule: connector-app-exclusive
# field: spec
# why: an app connector has no other role
# repair: true => false
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: saas-exit
spec:
  exitNode: true
  appConnector: {}
