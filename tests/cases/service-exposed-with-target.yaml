# expect: warn
# rule: service-expose-and-target
# field: metadata.annotations[tailscale.com/tailnet-ip]
# why: exposure wins, so the target is ignored
# repair: tailscale.com/tailnet-ip: 100.64.0.9 =>
apiVersion: v1
kind: Service
metadata:
  name: two-way
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/tailnet-ip: 100.64.0.9
spec:
  ports:
    - name: http
      port: 80
