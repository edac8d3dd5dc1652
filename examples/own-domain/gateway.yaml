# Passes ports 443 and 80 of one Tailscale Service, unopened, to the Service traefik/traefik. See docs/own-domains.md.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: own-domain
spec:
  type: ingress
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: apps
  namespace: traefik
  annotations:
    tailscale.com/proxy-group: own-domain
    tailscale.com/hostname: apps
    # DNS records hold its address, which then outlasts this object.
    tailkeeper.dev/deletion-policy: Retain
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: websecure, protocol: TCP, port: 443}
    - {name: web, protocol: TCP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: websecure
  namespace: traefik
  annotations:
    # Each connection starts with the caller's tailnet address.
    tailscale.com/proxy-protocol: "2"
spec:
  parentRefs: [{name: apps, sectionName: websecure}]
  rules:
    - backendRefs: [{name: traefik, port: 443}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: web
  namespace: traefik
  annotations:
    tailscale.com/proxy-protocol: "2"
spec:
  parentRefs: [{name: apps, sectionName: web}]
  rules:
    - backendRefs: [{name: traefik, port: 80}]
