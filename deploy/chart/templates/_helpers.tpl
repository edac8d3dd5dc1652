{{/* Non-empty in the full profile. */}}
{{- define "tailkeeper.full" -}}
{{- if eq .Values.profile "full" }}true{{ end -}}
{{- end }}

{{- define "tailkeeper.selector" -}}
app.kubernetes.io/name: tailkeeper
{{- end }}

{{/* Name and labels of one of our own cluster-scoped objects. */}}
{{- define "tailkeeper.clusterMetadata" -}}
name: tailkeeper
labels:
  {{- include "tailkeeper.selector" . | nindent 2 }}
{{- end }}

{{/* Where the operator runs. The proxies are in the release's namespace. */}}
{{- define "tailkeeper.ownNamespace" -}}
{{- $default := ternary (printf "%s-operator" (trunc 54 .Release.Namespace)) .Release.Namespace .Values.proxyConfig.hardened }}
{{- if include "tailkeeper.full" . }}{{ .Values.operatorConfig.namespace | default $default }}{{ else }}{{ .Release.Namespace }}{{ end }}
{{- end }}

{{/* Non-empty if that is not the release's. */}}
{{- define "tailkeeper.apart" -}}
{{- if ne (include "tailkeeper.ownNamespace" .) .Release.Namespace }}true{{ end -}}
{{- end }}

{{/* What the live Role proxies grants on Secrets: "every", "named", or nothing. */}}
{{- define "tailkeeper.sharedSecretsRule" -}}
{{- $found := "" }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "Role" .Release.Namespace "proxies").rules }}
{{- if and (has "secrets" (.resources | default list)) (ne $found "every") }}
{{- $found = ternary "every" "named" (empty .resourceNames) }}
{{- end }}
{{- end }}
{{- $found }}
{{- end }}

{{- define "tailkeeper.metadata" -}}
namespace: {{ include "tailkeeper.ownNamespace" . | quote }}
{{ include "tailkeeper.clusterMetadata" . }}
{{- end }}

{{- define "tailkeeper.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ .Values.serviceAccount.name | quote }}
    namespace: {{ include "tailkeeper.ownNamespace" . | quote }}
{{- end }}

{{- define "tailkeeper.pullSecrets" -}}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The name of the official operator's state Secret, and of the credentials before "-oauth". */}}
{{- define "tailkeeper.officialName" -}}
{{- $name := include "tailkeeper.overriddenName" . }}
{{- /* Official charts up to v1.102 ignore the overrides, so the Secret that exists decides. */}}
{{- if and (ne $name "operator") (lookup "v1" "Secret" .Release.Namespace "operator") (not (lookup "v1" "Secret" .Release.Namespace $name)) }}
{{- $name = "operator" }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "tailkeeper.overriddenName" -}}
{{- $name := "operator" }}
{{- with .Values.nameOverride }}
{{- $name = ternary $.Release.Name (printf "%s-%s" $.Release.Name .) (contains . $.Release.Name) }}
{{- end }}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* How the operator logs in: none, volume, identity or secret. */}}
{{- define "tailkeeper.login" -}}
{{- if not (include "tailkeeper.full" .) }}none
{{- else if .Values.oauthSecretVolume }}volume
{{- else if .Values.oauth.audience }}identity
{{- else }}secret
{{- end }}
{{- end }}

{{/* The mode of the API server proxy on the operator's device: true, noauth or empty. extraEnv wins. */}}
{{- define "tailkeeper.apiProxyMode" -}}
{{- $mode := toString .Values.apiServerProxyConfig.mode }}
{{- range .Values.operatorConfig.extraEnv }}
{{- if and (eq .name "AUTH_PROXY") .value }}
{{- $mode = toString (has .value (list "1" "t" "T" "true" "True" "TRUE")) }}
{{- else if and (eq .name "APISERVER_PROXY") (not .valueFrom) (or .value (not (include "tailkeeper.extraEnvSets" (list $ "AUTH_PROXY")))) }}
{{- $mode = .value | default "" }}
{{- end }}
{{- end }}
{{- if and (include "tailkeeper.full" .) (has $mode (list "true" "noauth")) }}{{ $mode }}{{ end }}
{{- end }}

{{/* Takes the root and a name. Non-empty if extraEnv has that variable. */}}
{{- define "tailkeeper.extraEnvSets" -}}
{{- range (first .).Values.operatorConfig.extraEnv }}{{ if eq .name (last $) }}true{{ end }}{{ end }}
{{- end }}

{{/* Takes the image's values and the tag to use when they name none. */}}
{{- define "tailkeeper.image" -}}
{{- $image := first . }}
{{- $image.repo | default $image.repository }}
{{- with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default (last .) }}{{ end }}
{{- end }}

{{/* A released chart knows its image's digest, which holds unless the values name a tag or another digest. */}}
{{- define "tailkeeper.operatorImage" -}}
{{- $default := list .Chart.AppVersion (index .Chart.Annotations "tailkeeper.dev/image-digest") | compact | join "@" }}
{{- include "tailkeeper.image" (list .Values.operatorConfig.image $default) }}
{{- end }}

{{- define "tailkeeper.resources" -}}
[connectors, dnsconfigs, peerrelays, proxyclasses, proxygrouppolicies, proxygroups, recorders, tailnets]
{{- end }}

{{/* The same list, each with the given subresource. */}}
{{- define "tailkeeper.subresources" -}}
{{- range include "tailkeeper.resources" . | fromYamlArray }}
- {{ . }}/{{ $ }}
{{- end }}
{{- end }}

{{/* The operator's variables as JSON, with the literal values of extraEnv laid over them. */}}
{{- define "tailkeeper.settings" -}}
{{- $operator := .Values.operatorConfig }}
{{- $proxy := .Values.proxyConfig }}
{{- $env := dict
  "OPERATOR_DEFAULT_LOAD_BALANCER" (toString $operator.defaultLoadBalancer)
  "OPERATOR_INGRESS_CLASS_NAME" .Values.ingressClass.name
  "OPERATOR_INITIAL_TAGS" $operator.defaultTags
  "OPERATOR_LOGGING" $operator.logging
  "OPERATOR_LOGIN_SERVER" .Values.loginServer
  "PROXY_DEFAULT_CLASS" $proxy.defaultProxyClass
  "PROXY_TAGS" $proxy.defaultTags
  "TAILKEEPER_ADMISSION_MODE" .Values.webhook.mode
  "TAILKEEPER_DISABLE_RULES" (join "," .Values.webhook.disabledRules)
  "TAILKEEPER_DRAIN_SECONDS" (toString (int $operator.drainSeconds))
  "TAILKEEPER_LOG_FORMAT" $operator.logFormat
}}
{{- if include "tailkeeper.full" . }}
{{- $env = merge $env (dict
  "K8S_PROXY_IMAGE" $proxy.kubeAPIServerImage
  "OPERATOR_SECRET" (include "tailkeeper.officialName" .)
  "OPERATOR_SHARED_ACME_ACCOUNT_KEY" (toString $operator.sharedACMEAccountKey)
  "PROXY_FIREWALL_MODE" $proxy.firewallMode
  "PROXY_IMAGE" (include "tailkeeper.image" (list $proxy.image (index .Chart.Annotations "tailkeeper.dev/tailscale-version")))
  "PROXY_PRIORITY_CLASS_NAME" $proxy.priorityClassName
  "TAILKEEPER_DISRUPTION_BUDGETS" (toString $proxy.disruptionBudgets)
  "TAILKEEPER_EGRESS_NETWORK_POLICIES" (ternary "true" "" $proxy.egressNetworkPolicies)
  "TAILKEEPER_EGRESS_WARM_UP" (ternary "false" "" (eq (toString $proxy.egressWarmUp) "false"))
  "TAILKEEPER_RECORDER_IMAGE" $proxy.recorderImage
) }}
{{- if not (or $proxy.image.tag $proxy.image.digest (include "tailkeeper.extraEnvSets" (list . "PROXY_IMAGE"))) }}
{{- $_ := set $env "TAILKEEPER_PROXY_IMAGE_IS_DEFAULT" "true" }}
{{- end }}
{{- with include "tailkeeper.apiProxyMode" . }}
{{- $env = merge $env (dict
  "APISERVER_PROXY" .
  "OPERATOR_HOSTNAME" $operator.hostname
) }}
{{- end }}
{{- /* Absent after an upgrade with --reuse-values, which must not read as 0. */}}
{{- if hasKey $operator "tailnetPollSeconds" }}
{{- $_ := set $env "TAILKEEPER_TAILNET_POLL_SECONDS" (toString (int $operator.tailnetPollSeconds)) }}
{{- end }}
{{- end }}
{{- if include "tailkeeper.apart" . }}
{{- $env = merge $env (dict "OPERATOR_NAMESPACE" .Release.Namespace "TAILKEEPER_OWN_NAMESPACE" (include "tailkeeper.ownNamespace" .)) }}
{{- end }}
{{- $login := include "tailkeeper.login" . }}
{{- if eq $login "identity" }}
{{- $_ := set $env "CLIENT_ID" .Values.oauth.clientId }}
{{- else if ne $login "none" }}
{{- $env = merge $env (dict "CLIENT_ID_FILE" "/oauth/client_id" "CLIENT_SECRET_FILE" "/oauth/client_secret") }}
{{- end }}
{{- if .Values.webhook.tls.secretName }}
{{- $env = merge $env (dict "TAILKEEPER_TLS_CERT_FILE" "/tls/tls.crt" "TAILKEEPER_TLS_KEY_FILE" "/tls/tls.key") }}
{{- end }}
{{- if $operator.extraCAConfigMap }}
{{- $_ := set $env "SSL_CERT_DIR" "/etc/ssl/certs:/extra-ca" }}
{{- end }}
{{- with $operator.httpProxy }}
{{- $env = merge $env (dict "HTTPS_PROXY" .url "HTTP_PROXY" .url "NO_PROXY" (join "," .noProxy)) }}
{{- end }}
{{- range $operator.extraEnv }}
{{- if and (hasKey . "value") (not (has .name (list "APISERVER_PROXY" "AUTH_PROXY"))) }}{{ $_ := set $env .name .value }}{{ end }}
{{- end }}
{{- toJson $env }}
{{- end }}
