# expect: warn
# rule: ingress-path-duplicate
# field: spec.rules[0].http.paths[0].path
# why: the default backend is served at / too
# repair: path: / => path: /api
apiVersion: v1
kind: Service
metadata:
  name: kanban
  namespace: default
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: kanban
  namespace: default
spec:
  ingressClassName: tailscale
  defaultBackend:
    service:
      name: kanban
      port:
        number: 80
  rules:
    - http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: kanban
                port:
                  number: 80
  tls:
    - hosts:
        - kanban
