# expect: warn
# rule: recorder-s3-scheme
# field: spec.storage.s3.endpoint
# why: the recorder would get s3://https://objects.example.org
# repair: https://objects => objects
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: sessions
spec:
  storage:
    s3: {endpoint: "https://objects.example.org", bucket: sessions}
