# Two session recorders that share a bucket.
apiVersion: v1
kind: Secret
metadata:
  name: bucket-login
  namespace: tailscale
stringData:
  AWS_ACCESS_KEY_ID: replace-me
  AWS_SECRET_ACCESS_KEY: replace-me
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: audit
spec:
  replicas: 2
  storage:
    s3:
      endpoint: s3.example.com
      bucket: recordings
      # Leave this out to use the Pod's cloud identity.
      credentials:
        secret: {name: bucket-login}
