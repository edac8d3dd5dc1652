# expect: warn
# rule: hostname-across-modes
# field: spec.tls[0].hosts[0]
# why: the device would become same-1
# repair: [same] => [other]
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
  name: grouped
  namespace: default
  annotations:
    tailscale.com/proxy-group: edge
spec:
  ingressClassName: tailscale
  tls: [{hosts: [same]}]
  defaultBackend:
    service: {name: console, port: {number: 80}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: solo
  namespace: default
spec:
  ingressClassName: tailscale
  tls: [{hosts: [same]}]
  defaultBackend:
    service: {name: console, port: {number: 80}}
