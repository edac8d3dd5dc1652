# expect: deny
# rule: ingress-no-backend
# field: spec.rules
# why: on a ProxyGroup only the full name matches
# repair: host: chat => host: chat.tail4f2a.ts.net
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: chat-proxies
spec:
  type: ingress
---
apiVersion: v1
kind: Service
metadata:
  name: chat
  namespace: default
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: chat
  namespace: default
  annotations:
    tailscale.com/proxy-group: chat-proxies
spec:
  ingressClassName: tailscale
  rules:
    - host: chat
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: chat
                port:
                  number: 80
  tls:
    - hosts:
        - chat
