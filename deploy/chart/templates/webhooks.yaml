{{- include "tailkeeper.tidy" . -}}
{{- define "tailkeeper.configurationMetadata" -}}
{{ include "tailkeeper.clusterMetadata" . }}
{{- /* AKS would otherwise rewrite each namespaceSelector, and a server-side apply of ours would then conflict. */}}
annotations:
  {{- merge (dict) .Values.webhook.annotations (dict "admissions.enforcer/disabled" "true") | toYaml | nindent 2 }}
{{- end }}

{{- /* Takes the root, a failure policy if it is not the one that is set, and the path to call. */}}
{{- define "tailkeeper.call" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ ternary (index . 1) ($root.Values.webhook.failurePolicy | default "Ignore") (eq (len .) 3) }}
timeoutSeconds: {{ int $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: tailkeeper
    namespace: {{ include "tailkeeper.ownNamespace" $root | quote }}
    path: {{ last . }}
    port: 443
  {{- with $root.Values.webhook.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{- /* Takes the root and a CEL test of o. Matches when the old or the new object is ours and is no child of ours. */}}
{{- define "tailkeeper.ours" -}}
{{- $root := first . -}}
{{- with $root.Values.webhook.namespaceSelector -}}
namespaceSelector:
  {{- toYaml . | nindent 2 }}
{{ end -}}
matchConditions:
  - name: not-a-child-of-the-operator
    expression: >-
      request.namespace != '{{ $root.Release.Namespace }}' ||
      object.metadata.?labels[?'tailscale.com/managed'].orValue('') != 'true'
  - name: uses-tailscale
    expression: >-
      [object, oldObject].exists(o, o != null && (
      {{- last . | nindent 6 }}))
{{- end }}

{{- $settings := include "tailkeeper.settings" . | fromJson }}
{{- /* With no reconciler, nothing else holds a tenant to its policies. */}}
{{- $isOnlyGuard := and (not (include "tailkeeper.full" .)) (eq .Values.webhook.mode "enforce") }}
{{- $forTenants := .Values.webhook.failurePolicy | default (ternary "Fail" "Ignore" $isOnlyGuard) }}
{{- $class := toJson $settings.OPERATOR_INGRESS_CLASS_NAME }}
{{- $marked := list
  "o.metadata.?annotations.orValue({}).exists(key, key.startsWith('tailscale.com/'))"
  "o.metadata.?labels.orValue({}).exists(key, key.startsWith('tailscale.com/'))"
}}
{{- $ingress := concat $marked (list
  (printf "o.?spec.?ingressClassName.orValue('') == %s" $class)
  (printf "o.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue('') == %s" $class)
) }}
{{- $service := append $marked "o.?spec.?loadBalancerClass.orValue('') == 'tailscale'" }}
{{- if eq $settings.OPERATOR_DEFAULT_LOAD_BALANCER "true" }}
{{- $service = append $service "(o.?spec.?type.orValue('') == 'LoadBalancer' && !has(o.spec.loadBalancerClass))" }}
{{- end }}
{{- $gateway := append $marked (printf "o.?spec.?gatewayClassName.orValue('') == %s" (toJson .Values.gatewayClass.name)) }}
{{- $egress := list }}
{{- range list "tailnet-ip" "tailnet-fqdn" "ts-tailnet-target-ip" }}
{{- $egress = append $egress (printf "o.metadata.?annotations[?'tailscale.com/%s'].hasValue()" .) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "tailkeeper.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: resources.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [tailscale.com]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: {{ include "tailkeeper.resources" . }}
      - apiGroups: [tailkeeper.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [tenantpolicies]
  - name: ingresses.tailkeeper.dev
    {{- include "tailkeeper.call" (list . $forTenants "/validate") | nindent 4 }}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ingresses]
    {{- include "tailkeeper.ours" (list . (join " ||\n" $ingress)) | nindent 4 }}
  - name: services.tailkeeper.dev
    {{- include "tailkeeper.call" (list . $forTenants "/validate") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    {{- include "tailkeeper.ours" (list . (join " ||\n" $service)) | nindent 4 }}
  {{- if include "tailkeeper.full" . }}
  - name: gateways.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [gateways]
    {{- include "tailkeeper.ours" (list . (join " ||\n" $gateway)) | nindent 4 }}
  {{- if .Values.webhook.checkRoutes }}
  # Only its Gateway tells whose a route is, so other controllers' come here too. They must not depend on it,
  # and neither must the chart's class, which Helm makes before a replica is ready.
  - name: routes.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "Ignore" "/validate") | nindent 4 }}
    rules:
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [gatewayclasses, grpcroutes, httproutes, tcproutes, tlsroutes, udproutes]
    {{- with .Values.webhook.namespaceSelector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  {{- end }}
  {{- end }}
  # It only warns, so a deletion need never wait for it.
  - name: deletions.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "Ignore" "/validate") | nindent 4 }}
    rules:
      - apiGroups: [tailscale.com]
        apiVersions: [v1alpha1]
        operations: [DELETE]
        resources: [proxyclasses, proxygroups]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "tailkeeper.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: defaults.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "/mutate") | nindent 4 }}
    rules:
      - apiGroups: [tailscale.com]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [connectors, dnsconfigs, proxygroups, recorders]
  - name: egress-services.tailkeeper.dev
    {{- include "tailkeeper.call" (list . "/mutate") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [services]
    {{- include "tailkeeper.ours" (list . (join " ||\n" $egress)) | nindent 4 }}
