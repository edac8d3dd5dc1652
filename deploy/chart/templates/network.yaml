{{- include "tailkeeper.tidy" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tailkeeper.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "tailkeeper.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8081
      targetPort: health
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tailkeeper.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tailkeeper.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "webhook" .webhookFrom "health" .metricsFrom }}
    - ports:
        - port: {{ $port }}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
