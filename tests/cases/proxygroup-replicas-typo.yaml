# expect: deny
# rule: replicas-limit
# field: spec.replicas
# why: each replica would mint an auth key
# repair: 101 => 100
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: huge-pool
spec:
  type: egress
  replicas: 101
