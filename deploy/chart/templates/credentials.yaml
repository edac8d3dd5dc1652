{{- if and (eq (include "tailkeeper.login" .) "secret") .Values.oauth.clientId }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tailkeeper.officialName" . }}-oauth
  namespace: {{ .Release.Namespace | quote }}
data:
  client_id: {{ .Values.oauth.clientId | b64enc | quote }}
  client_secret: {{ .Values.oauth.clientSecret | b64enc | quote }}
{{- end }}
