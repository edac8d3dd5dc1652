# expect: allow
# why: the TLS host matches on a ProxyGroup, as it does without one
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
