{{- include "tailkeeper.tidy" . -}}
{{- /* Mistakes that span several values, which the schema cannot word. Renders nothing. */ -}}
{{- if and .Values.operatorConfig.hostNetwork (eq (int .Values.webhook.port) 10250) }}
{{- fail "webhook.port: on the host's network 10250 belongs to the kubelet. Choose a free port, such as 9443." }}
{{- end }}
{{- if eq (int .Values.webhook.port) (int .Values.operatorConfig.healthPort) }}
{{- fail "webhook.port and operatorConfig.healthPort are the same port. Change one of them." }}
{{- end }}
{{- if and .Values.webhook.tls.caBundle (not .Values.webhook.tls.secretName) }}
{{- fail "webhook.tls.caBundle is set without webhook.tls.secretName. Name the Secret that holds the certificate, or leave both empty to let tailkeeper run its own CA." }}
{{- end }}
{{- if has .Values.serviceAccount.name (list "proxies" "kube-apiserver-auth-proxy" "tailkeeper-api-proxy" "nameserver") }}
{{- fail "serviceAccount.name: the proxies use a ServiceAccount of this name. Choose another, such as tailkeeper or operator." }}
{{- end }}
{{- $image := .Values.operatorConfig.image }}
{{- if and (has ($image.repo | default $image.repository) (list "tailkeeper" "localhost/tailkeeper")) (not $image.tag) (not $image.digest) }}
{{- $official := lookup "apps/v1" "Deployment" .Release.Namespace (include "tailkeeper.officialName" .) }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $official) .Release.Name }}
{{- fail "operatorConfig.image.repository: no tailkeeper image is published, and this upgrade would delete the running operator. Use the chart that deploy/release.sh --registry pushes, or set operatorConfig.image.tag if your Nodes hold one." }}
{{- end }}
{{- end }}
{{- $alerts := list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- range .rules }}{{ $alerts = append $alerts .alert }}{{ end }}
{{- end }}
{{- range .Values.prometheusRule.disabledAlerts }}
{{- if not (has . $alerts) }}
{{- fail (printf "prometheusRule.disabledAlerts: no alert is named %q. The alerts are %s." . (join ", " $alerts)) }}
{{- end }}
{{- end }}
