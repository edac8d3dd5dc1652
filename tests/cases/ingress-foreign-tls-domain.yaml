# expect: warn
# rule: ingress-tls-domain-ignored
# field: spec.tls[0].hosts[0]
# why: it is served as docs under the domain of the tailnet
# repair: example.com => tail4f2a.ts.net
apiVersion: v1
kind: Service
metadata:
  name: docs
  namespace: default
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: docs
  namespace: default
spec:
  ingressClassName: tailscale
  defaultBackend:
    service:
      name: docs
      port:
        number: 80
  tls:
    - hosts:
        - docs.example.com
