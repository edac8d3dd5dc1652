{{- /* The test writes this file: the CRDs, the IngressClass and the proxies' RBAC. */}}
{{ .Files.Get "shared.yaml" }}
---
apiVersion: v1
kind: Secret
metadata: {name: operator-oauth}
stringData:
  client_id: {{ quote .Values.oauth.clientId }}
  client_secret: {{ quote .Values.oauth.clientSecret }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      containers:
        - name: operator
          # The sandbox leaves a Pod Pending if its image has "tailkeeper" in it.
          image: tailkeeper.invalid/k8s-operator
          env:
            - {name: OPERATOR_LOGIN_SERVER, value: {{ quote .Values.loginServer }}}
            - {name: PROXY_IMAGE, value: "tailscale/tailscale:v1.90.0"}
            - {name: PROXY_TAGS, value: "tag:k8s"}
