{{/* One line for each value that is ignored, or that renders but may not do what its user expects. */}}
{{- define "tailkeeper.notes" -}}
{{- $notes := .Values._notes }}
{{- $oauth := .Values.oauth }}
{{- $login := include "tailkeeper.login" . }}
{{- $settings := include "tailkeeper.settings" . | fromJson }}
{{- if and (eq $login "secret") $oauth.clientSecret (not $oauth.clientId) }}
{{- $notes = append $notes "oauth.clientSecret is ignored without oauth.clientId. To name a Secret of your own, use oauthSecretVolume." }}
{{- else if and (eq $login "secret") $oauth.clientId (not $oauth.clientSecret) }}
{{- $notes = append $notes "oauth.clientId needs oauth.clientSecret or oauth.audience, or the operator cannot log in." }}
{{- else if and (eq $login "identity") (not $oauth.clientId) (not (include "tailkeeper.extraEnvSets" (list . "CLIENT_ID"))) }}
{{- $notes = append $notes "oauth.audience needs oauth.clientId, or the operator cannot log in." }}
{{- end }}
{{- if not (regexMatch "^tag:[a-zA-Z][a-zA-Z0-9-]*(,tag:[a-zA-Z][a-zA-Z0-9-]*)*$" .Values.proxyConfig.defaultTags) }}
{{- $notes = append $notes "proxyConfig.defaultTags must be tags such as tag:k8s, or the operator does not start." }}
{{- end }}
{{- if eq (toJson .Values.ingressClass.enabled) "\"false\"" }}
{{- $notes = append $notes "ingressClass.enabled is a string, which counts as true. Write false without quotes." }}
{{- end }}
{{- if and (include "tailkeeper.full" .) (ne (include "tailkeeper.officialName" .) (include "tailkeeper.overriddenName" .)) }}
{{- $notes = append $notes "nameOverride and fullnameOverride are ignored, because the official operator's Secret is named operator. The credentials are read from the Secret operator-oauth." }}
{{- end }}
{{- $minor := regexFind ":(unstable-)?v?1\\.[0-9]+" (toString $settings.PROXY_IMAGE | base) | splitList "." | last }}
{{- if and (eq (toString $settings.OPERATOR_SHARED_ACME_ACCOUNT_KEY) "true") $minor (lt (atoi $minor) 104) }}
{{- $notes = append $notes (printf "operatorConfig.sharedACMEAccountKey needs proxies of v1.104 or later, not %s. Set proxyConfig.image.tag." $settings.PROXY_IMAGE) }}
{{- end }}
{{- range $notes }}
- {{ regexReplaceAll "\\s+" . " " }}
{{- end }}
{{- end }}
