# expect: warn
# rule: ingress-backend-unusable
# field: spec.defaultBackend.service
# why: the Service has no such port
# repair: 8080 => 80
apiVersion: v1
kind: Service
metadata:
  name: notes
  namespace: default
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: notes
  namespace: default
spec:
  ingressClassName: tailscale
  defaultBackend:
    service:
      name: notes
      port:
        number: 8080
  tls:
    - hosts:
        - notes
