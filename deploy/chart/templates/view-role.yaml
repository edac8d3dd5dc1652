{{- include "tailkeeper.tidy" . -}}
{{- if and (include "tailkeeper.full" .) .Values.viewRole.enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailkeeper-view
  labels:
    {{- include "tailkeeper.selector" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [tailscale.com]
    resources: {{ include "tailkeeper.resources" . }}
    verbs: [get, list, watch]
  - apiGroups: [tailkeeper.dev]
    resources: [tenantpolicies]
    verbs: [get, list, watch]
{{- end }}
