{{- include "tailkeeper.tidy" . -}}
{{- /* The operator's own namespace, where no proxy has any right. */ -}}
{{- $own := include "tailkeeper.ownNamespace" . }}
{{- $credentials := printf "%s-oauth" (include "tailkeeper.officialName" .) }}
{{- /* Only Helm itself, and not `helm template`, can look things up and keeps a record. */}}
{{- $former := dig "data" "ownNamespace" .Release.Namespace (lookup "v1" "ConfigMap" .Release.Namespace "tailkeeper-owner") }}
{{- if and (ne $former $own) (eq (include "tailkeeper.login" .) "secret") (not .Values.oauth.clientId) }}
{{- if and (lookup "v1" "Secret" $former $credentials) (not (lookup "v1" "Secret" $own $credentials)) }}
{{- fail (printf "These values move the operator to namespace %s, which has no Secret %s. Create it there, and upgrade again." $own $credentials) }}
{{- end }}
{{- end }}
{{- if include "tailkeeper.apart" . }}
{{- /* Helm refuses one that its user has made. */}}
{{- if not (lookup "v1" "Namespace" "" $own) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $own }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tailkeeper.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, update]
  # The API server proxy runs the operator's image, where the operator may run.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ .Values.serviceAccount.name | quote }}]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tailkeeper.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tailkeeper
{{ include "tailkeeper.subjects" . }}
{{- end }}
