# expect: warn
# rule: proxyclass-label-wins
# field: metadata.annotations[tailscale.com/proxy-class]
# why: only the label is read
# repair: proxy-class: large => proxy-class: small
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: small
spec: {}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  namespace: default
  labels:
    tailscale.com/proxy-class: small
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/proxy-class: large
spec:
  ports:
    - name: http
      port: 80
