{{- include "tailkeeper.tidy" . -}}
{{- /* What the proxies need from the installation. The official chart owns objects of the same names. */ -}}
{{- if include "tailkeeper.full" . }}
{{- /* Inherited proxies run as it, and outlive the release. Every Pod that the operator makes takes its pull secrets. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: proxies
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/resource-policy: keep
{{- include "tailkeeper.pullSecrets" . }}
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
