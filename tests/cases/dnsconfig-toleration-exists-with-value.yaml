# expect: deny
# rule: pod-spec-invalid
# field: spec.nameserver.pod.tolerations
# why: Exists takes no value
# repair: Exists => Equal
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: tolerant-dns
spec:
  nameserver:
    pod:
      tolerations:
        - key: pool
          operator: Exists
          value: system
