# expect: warn
# rule: annotation-ignored
# field: metadata.annotations[tailscale.com/hostname]
# why: nothing asks for a proxy
# repair: hostname: forgotten => hostname: forgotten\n    tailscale.com/expose: "true"
apiVersion: v1
kind: Service
metadata:
  name: forgotten
  namespace: default
  annotations:
    tailscale.com/hostname: forgotten
spec:
  ports:
    - name: http
      port: 80
