# A web shop on two shared proxies: HTTPS at https://storefront.<tailnet>.ts.net, and every port at storefront-direct.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: front-door
spec:
  type: ingress
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: web
          image: nginx
---
# Forwarded by address, so any protocol works. It is advertised while it has a ready endpoint.
apiVersion: v1
kind: Service
metadata:
  name: storefront
  annotations:
    tailscale.com/proxy-group: front-door
    tailscale.com/hostname: storefront-direct
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  ipFamilyPolicy: PreferDualStack
  selector: {app: storefront}
  ports:
    - port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: storefront
  annotations:
    tailscale.com/proxy-group: front-door
spec:
  ingressClassName: tailscale
  tls:
    # The name on the tailnet. The proxies get the certificate.
    - hosts: [storefront]
  defaultBackend:
    service:
      name: storefront
      port: {number: 80}
