{{- include "tailkeeper.tidy" . -}}
{{- /* Also beside oauthSecretVolume, which may name this very Secret. */ -}}
{{- if and (include "tailkeeper.full" .) .Values.oauth.clientId (not .Values.oauth.audience) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tailkeeper.officialName" . }}-oauth
  namespace: {{ include "tailkeeper.ownNamespace" . | quote }}
data:
  client_id: {{ .Values.oauth.clientId | b64enc | quote }}
  {{- with .Values.oauth.clientSecret }}
  client_secret: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
