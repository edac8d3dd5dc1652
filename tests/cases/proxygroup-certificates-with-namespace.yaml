# expect: deny
# rule: certificates-invalid
# field: metadata.annotations[tailkeeper.dev/certificates]
# why: a certificate is a Secret of the proxies' namespace, so it is named without one
# repair: certs/wildcard => ""
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: edge
  annotations:
    tailkeeper.dev/certificates: certs/wildcard
spec:
  type: ingress
