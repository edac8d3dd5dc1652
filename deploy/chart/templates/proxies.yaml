{{- include "tailkeeper.tidy" . -}}
{{- /* What the proxies need from the installation. The official chart owns objects of the same names. */ -}}
{{- if include "tailkeeper.full" . }}
{{- /* Proxies outlive the release, and lose their state Secrets if these three go. */}}
{{- $kept := dict "name" "proxies" "namespace" .Release.Namespace "annotations" (dict "helm.sh/resource-policy" "keep") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $kept | nindent 2 }}
{{- include "tailkeeper.pullSecrets" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $kept | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, deletecollection, get, list, patch, update, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $kept | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: proxies
subjects:
  - kind: ServiceAccount
    name: proxies
    namespace: {{ .Release.Namespace | quote }}
{{- if .Values.ingressClass.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Values.ingressClass.name | quote }}
spec:
  controller: tailscale.com/ts-ingress
{{- end }}
{{- if and .Values.gatewayClass.enabled (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") }}
{{- $live := lookup "gateway.networking.k8s.io/v1" "GatewayClass" "" .Values.gatewayClass.name }}
{{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name) }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name | quote }}
spec:
  controllerName: tailkeeper.dev/gateway
{{- end }}
{{- end }}
{{- end }}
