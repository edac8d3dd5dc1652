{{- define "tailkeeper.monitoringMetadata" -}}
name: tailkeeper
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- merge (include "tailkeeper.selector" . | fromYaml) (last . | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tailkeeper.monitoringMetadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tailkeeper.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tailkeeper.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if or (eq .name "tailkeeper-admission") (include "tailkeeper.full" $) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
