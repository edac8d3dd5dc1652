# expect: allow
# why: each tailnet has its own Tailscale Service names
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: home-ingress
spec:
  type: ingress
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: away-ingress
spec:
  type: ingress
  tailnet: away
---
apiVersion: v1
kind: Service
metadata:
  name: home-git
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: git
    tailscale.com/proxy-group: home-ingress
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: away-git
  namespace: default
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: git
    tailscale.com/proxy-group: away-ingress
spec:
  ports:
    - name: http
      port: 80
