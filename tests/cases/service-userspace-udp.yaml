# expect: deny
# rule: userspace-not-tcp
# field: spec.ports[1].protocol
# why: a proxy with no privilege forwards only TCP
# repair: userspace: "true" => userspace: "false"
apiVersion: v1
kind: Service
metadata:
  name: resolver
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailkeeper.dev/userspace: "true"
spec:
  ports:
    - {name: tcp, port: 53}
    - {name: udp, port: 53, protocol: UDP}
