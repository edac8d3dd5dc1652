# expect: deny
# rule: proxyclass-stops-proxy
# field: metadata.annotations[tailscale.com/proxy-class]
# why: an egress proxy exits in userspace mode
# repair: proxy-class: unprivileged => proxy-class: ""
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: unprivileged
spec:
  statefulSet:
    pod:
      tailscaleContainer:
        env:
          - name: TS_USERSPACE
            value: "true"
---
apiVersion: v1
kind: Service
metadata:
  name: vault
  namespace: default
  annotations:
    tailscale.com/tailnet-ip: 100.77.3.9
    tailscale.com/proxy-class: unprivileged
spec:
  type: ExternalName
  externalName: unused
