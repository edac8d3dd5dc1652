# expect: warn
# rule: device-hostname-invalid
# field: spec.hostnamePrefix
# why: the prefix, a dash and the ordinal come to 64 characters
# repair: -cluster => -cluste
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: long-prefix
spec:
  type: egress
  hostnamePrefix: egress-proxies-of-the-analytics-production-europe-west-cluster
