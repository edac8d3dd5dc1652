# expect: deny
# rule: recorder-replicas-need-s3
# field: spec
# why: replicas need storage that they share
# repair: replicas: 2 => replicas: 1
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: twin-recorder
spec:
  enableUI: true
  replicas: 2
