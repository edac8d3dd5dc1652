{{- include "tailkeeper.tidy" . -}}
{{- /* The accounts of API server proxies. The operator's own account never gets the right to impersonate. */ -}}
{{- $mode := include "tailkeeper.apiProxyMode" . }}
{{- $unknown := false }}
{{- range .Values.operatorConfig.extraEnv }}
{{- if and .valueFrom (has .name (list "APISERVER_PROXY" "AUTH_PROXY")) }}{{ $unknown = true }}{{ end }}
{{- end }}
{{- if include "tailkeeper.full" . }}
{{- if or $mode $unknown }}
---
{{- /* It owns the proxy's StatefulSet, which therefore goes with the release. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tailkeeper-api-proxy
  namespace: {{ .Release.Namespace | quote }}
{{- include "tailkeeper.pullSecrets" . }}
{{- end }}
{{- $config := .Values.apiServerProxyConfig }}
{{- if has "true" (list $mode (toString $config.mode) (toString $config.allowImpersonation)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-apiserver-auth-proxy
  namespace: {{ .Release.Namespace | quote }}
{{- include "tailkeeper.pullSecrets" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailscale-auth-proxy
rules:
  - apiGroups: [""]
    resources: [users, groups]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailscale-auth-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tailscale-auth-proxy
subjects:
  - kind: ServiceAccount
    name: kube-apiserver-auth-proxy
    namespace: {{ .Release.Namespace | quote }}
  {{- if eq $mode "true" }}
  - kind: ServiceAccount
    name: tailkeeper-api-proxy
    namespace: {{ .Release.Namespace | quote }}
  {{- end }}
{{- end }}
{{- end }}
