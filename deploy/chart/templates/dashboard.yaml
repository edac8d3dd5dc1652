{{- include "tailkeeper.tidy" . -}}
{{- $dashboard := .Values.grafanaDashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailkeeper-dashboard
  namespace: {{ include "tailkeeper.ownNamespace" . | quote }}
  labels:
    {{- merge (include "tailkeeper.selector" . | fromYaml) ($dashboard.labels | default dict) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  tailkeeper.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
