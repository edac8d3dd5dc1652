# expect: warn
# rule: ingress-resource-backend
# field: spec.defaultBackend
# why: only Services can be backends
# repair: resource:\n      apiGroup: storage.example.com\n      kind: Bucket\n      name: assets => service: {name: gallery, port: {number: 80}}
apiVersion: v1
kind: Service
metadata:
  name: gallery
  namespace: default
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gallery
  namespace: default
spec:
  ingressClassName: tailscale
  defaultBackend:
    resource:
      apiGroup: storage.example.com
      kind: Bucket
      name: assets
  rules:
    - http:
        paths:
          - path: /app
            pathType: Prefix
            backend:
              service:
                name: gallery
                port:
                  number: 80
  tls:
    - hosts:
        - gallery
