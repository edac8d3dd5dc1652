# expect: deny
# rule: proxygroup-not-allowed
# field: metadata.annotations[tailscale.com/proxy-group]
# why: a policy binds every Ingress of its namespace
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-green
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata:
  name: green-groups
  namespace: tenant-green
spec:
  egress:
    - green-egress
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: green-web
  namespace: tenant-green
  annotations:
    tailscale.com/proxy-group: green-egress
spec:
  ingressClassName: nginx
  defaultBackend:
    service:
      name: green-web
      port:
        number: 80
  tls:
    - hosts:
        - green-web
