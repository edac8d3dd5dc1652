# A session recorder with a web page on the tailnet. Its recordings are lost with its Pod; see recorder-s3.yaml.
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: sessions
spec:
  enableUI: true
  # The tailnet's policy picks recorders by tag.
  tags: [tag:recorder]
