# expect: deny
# rule: service-proxy-protocol
# field: metadata.annotations[tailscale.com/proxy-protocol]
# why: a proxy that forwards packets sends no header, so the backend would believe a caller's own
# repair: userspace: "false" => userspace: "true"
apiVersion: v1
kind: Service
metadata:
  name: mail
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/proxy-protocol: "2"
    tailkeeper.dev/userspace: "false"
spec:
  ports: [{port: 25}]
