# A session recorder with a web page on the tailnet. Its recordings go to a volume claim; for a bucket, see recorder-s3.yaml.
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: sessions
spec:
  enableUI: true
  # The tailnet's policy picks recorders by tag.
  tags: [tag:k8s-recorder]
