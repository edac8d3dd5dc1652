# One name, git.<tailnet>.ts.net, with HTTPS for two teams, a redirect from HTTP, and SSH.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: gateways
spec:
  type: ingress
---
apiVersion: v1
kind: Namespace
metadata:
  name: forge
  labels: {git-gateway: allowed}
---
apiVersion: v1
kind: Namespace
metadata:
  name: wiki
  labels: {git-gateway: allowed}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: git
  namespace: forge
  annotations:
    tailscale.com/proxy-group: gateways
    tailscale.com/hostname: git
spec:
  gatewayClassName: tailscale
  listeners:
    # The proxies get the certificate, so there is no tls block.
    - name: https
      protocol: HTTPS
      port: 443
      allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels: {git-gateway: allowed}
    - {name: http, protocol: HTTP, port: 80}
    - {name: ssh, protocol: TCP, port: 22}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: to-https
  namespace: forge
spec:
  parentRefs: [{name: git, sectionName: http}]
  rules:
    - filters:
        - type: RequestRedirect
          requestRedirect: {scheme: https, statusCode: 301}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: forge
  namespace: forge
spec:
  parentRefs: [{name: git, sectionName: https}]
  rules:
    - backendRefs: [{name: forge, port: 80}]
---
# Before Gateway API v1.6, a TCPRoute is v1alpha2, and needs the experimental CRDs.
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: ssh
  namespace: forge
spec:
  parentRefs: [{name: git, sectionName: ssh}]
  rules:
    - backendRefs: [{name: forge, port: 22}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: wiki
  namespace: wiki
spec:
  parentRefs: [{name: git, namespace: forge, sectionName: https}]
  rules:
    - matches: [{path: {type: PathPrefix, value: /wiki}}]
      backendRefs: [{name: wiki, port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: forge
  namespace: forge
spec:
  selector: {app: forge}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: ssh, port: 22, targetPort: ssh}
---
apiVersion: v1
kind: Service
metadata:
  name: wiki
  namespace: wiki
spec:
  selector: {app: wiki}
  ports:
    - {name: http, port: 80, targetPort: http}
