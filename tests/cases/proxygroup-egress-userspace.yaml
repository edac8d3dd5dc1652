# expect: deny
# rule: userspace-unsupported
# field: metadata.annotations[tailkeeper.dev/userspace]
# why: egress proxies forward in the kernel
# repair: "true" => "false"
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: edge
  annotations:
    tailkeeper.dev/userspace: "true"
spec:
  type: egress
