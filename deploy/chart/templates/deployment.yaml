{{- include "tailkeeper.tidy" . -}}
{{- $operator := .Values.operatorConfig -}}
{{- $login := include "tailkeeper.login" . -}}
{{- $tls := .Values.webhook.tls.secretName -}}
{{- $ca := $operator.extraCAConfigMap -}}
{{- /* `helm template` shows no NOTES. */ -}}
{{- with include "tailkeeper.notes" . -}}
# About your values:{{ replace "\n" "\n# " . }}
{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tailkeeper.metadata" . | nindent 2 }}
  {{- with merge (dict) ($operator.annotations | default dict) (.Values.annotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network, a new Pod may need the ports of the one that it replaces. */}}
      maxSurge: {{ ternary 0 1 $operator.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 $operator.hostNetwork }}
  selector:
    matchLabels:
      {{- include "tailkeeper.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tailkeeper.selector" . | fromYaml) ($operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      # Else Kubernetes would set TAILKEEPER_* variables of its own, after the Service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $operator.drainSeconds 25 }}
      {{- if $operator.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- $affinity := deepCopy ($operator.affinity | default dict) }}
      {{- /* Zones are not a second constraint below: on a Node with no zone, the scheduler would ignore both. */}}
      {{- if not (or $operator.topologySpreadConstraints $affinity.podAntiAffinity) }}
      {{- $ownPods := dict "matchLabels" (include "tailkeeper.selector" . | fromYaml) }}
      {{- $term := dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $ownPods }}
      {{- $preferred := list (dict "weight" 100 "podAffinityTerm" $term) }}
      {{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" $preferred) }}
      {{- end }}
      {{- range $field, $value := dict
        "affinity" $affinity
        "imagePullSecrets" .Values.imagePullSecrets
        "nodeSelector" $operator.nodeSelector
        "priorityClassName" $operator.priorityClassName
        "securityContext" $operator.podSecurityContext
        "tolerations" $operator.tolerations
      }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $operator.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          {{- /* In a rollout, the Pods that are about to go do not count. */}}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tailkeeper.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: tailkeeper
          image: {{ include "tailkeeper.operatorImage" . | quote }}
          imagePullPolicy: {{ $operator.image.pullPolicy }}
          args:
            - run
            - --components={{ if include "tailkeeper.full" . }}webhook,aggregator,reconciler{{ else }}webhook{{ end }}
            - --webhook-addr=0.0.0.0:{{ int .Values.webhook.port }}
            - --health-addr=0.0.0.0:{{ int $operator.healthPort }}
          env:
            {{- $extra := list }}
            {{- $entries := list }}
            {{- range $operator.extraEnv }}
            {{- /* The settings hold the mode that these two give, under one name. */}}
            {{- if or .valueFrom (not (has .name (list "APISERVER_PROXY" "AUTH_PROXY"))) }}
            {{- $extra = append $extra .name }}
            {{- $entries = append $entries . }}
            {{- end }}
            {{- end }}
            {{- $settings := include "tailkeeper.settings" . | fromJson }}
            {{- range $name, $path := dict
              "OPERATOR_NAMESPACE" "metadata.namespace"
              "OPERATOR_SERVICE_ACCOUNT_NAME" "spec.serviceAccountName"
              "POD_NAME" "metadata.name"
            }}
            {{- if not (or (has $name $extra) (hasKey $settings $name)) }}
            - name: {{ $name }}
              valueFrom:
                fieldRef:
                  fieldPath: {{ $path }}
            {{- end }}
            {{- end }}
            {{- range $name, $value := $settings }}
            {{- if and $value (not (has $name $extra)) }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with $entries }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ int .Values.webhook.port }}
            - name: health
              containerPort: {{ int $operator.healthPort }}
          # The first list of a large cluster can take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $operator.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $operator.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- if or $tls $ca (ne $login "none") }}
          volumeMounts:
            {{- if ne $login "none" }}
            - name: credentials
              mountPath: {{ ternary "/var/run/secrets/tailscale/serviceaccount" "/oauth" (eq $login "identity") }}
              readOnly: true
            {{- end }}
            {{- if $tls }}
            - name: tls
              mountPath: /tls
              readOnly: true
            {{- end }}
            {{- if $ca }}
            - name: extra-ca
              mountPath: /extra-ca
              readOnly: true
            {{- end }}
      volumes:
        {{- if eq $login "volume" }}
        - name: credentials
          {{- toYaml .Values.oauthSecretVolume | nindent 10 }}
        {{- else if eq $login "identity" }}
        - name: credentials
          projected:
            sources:
              - serviceAccountToken:
                  audience: {{ .Values.oauth.audience | quote }}
                  expirationSeconds: 3600
                  path: token
        {{- else if eq $login "secret" }}
        - name: credentials
          secret:
            secretName: {{ include "tailkeeper.officialName" . }}-oauth
        {{- end }}
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ quote $tls }}
        {{- end }}
        {{- if $ca }}
        - name: extra-ca
          configMap:
            name: {{ quote $ca }}
        {{- end }}
      {{- end }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tailkeeper.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tailkeeper.selector" . | nindent 6 }}
{{- end }}
