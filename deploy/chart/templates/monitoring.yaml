{{- include "tailkeeper.tidy" . -}}
{{- define "tailkeeper.monitoringMetadata" -}}
name: tailkeeper
namespace: {{ include "tailkeeper.ownNamespace" (first .) | quote }}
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
      # Keeps an object's own namespace label, which the target's would displace.
      honorLabels: true
{{- end }}

{{- $disabled := .Values.prometheusRule.disabledAlerts | default list }}
{{- $groups := list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range .rules }}
{{- if eq .alert "TailkeeperTailnetNotRead" }}
{{- /* A slow poll is not late until it has missed three turns. */}}
{{- $limit := max 600 (mul 3 (int $.Values.operatorConfig.tailnetPollSeconds)) }}
{{- $_ := set . "expr" (replace "> 600" (printf "> %d" $limit) .expr) }}
{{- end }}
{{- if not (has .alert $disabled) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- if and $rules (or (eq .name "tailkeeper-admission") (include "tailkeeper.full" $)) }}
{{- $groups = append $groups (set . "rules" $rules) }}
{{- end }}
{{- end }}
{{- if and .Values.prometheusRule.enabled $groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tailkeeper.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
