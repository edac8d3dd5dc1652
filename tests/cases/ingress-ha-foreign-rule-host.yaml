# expect: deny
# rule: ingress-no-backend
# field: spec.rules
# why: no request to the tailnet's name has this host
# repair: portal.corp.example => portal.tail1234.ts.net
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: edge
spec:
  type: ingress
---
apiVersion: v1
kind: Service
metadata:
  name: console
  namespace: default
spec:
  ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: portal
  namespace: default
  annotations:
    tailscale.com/proxy-group: edge
spec:
  ingressClassName: tailscale
  tls: [{hosts: [portal]}]
  rules:
    - host: portal.corp.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: console, port: {number: 80}}
