{{/*
Brings .Values into the shape that the templates expect, as the official chart has no schema and takes anything. Every
template includes this first; it runs once. What it has to say collects in .Values._notes.
*/}}
{{- define "tailkeeper.tidy" -}}
{{- if not (hasKey .Values "_notes") }}
{{- $values := .Values }}
{{- /* A copy of values.yaml, because --reuse-values puts the old chart's defaults in place of ours. */}}
{{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
{{- $_ := set $defaults "annotations" dict }}
{{- $_ = set $defaults.operatorConfig.image "repo" "" }}
{{- $_ = set $defaults.proxyConfig.image "repo" "" }}
{{- $walk := dict "root" $values "known" list "strays" list "reused" (not (and $values.profile (hasKey $values "replicas"))) }}
{{- $_ = set $values "_notes" list }}
{{- include "tailkeeper.tidySection" (list $walk "" $values $defaults) }}
{{- range $walk.strays }}{{ include "tailkeeper.noteStray" (list $walk .) }}{{ end }}
{{- include "tailkeeper.tidyLists" $values }}
{{- include "tailkeeper.tidyOperatorImage" (list $values $defaults.operatorConfig.image.repository) }}
{{- include "tailkeeper.yieldDefaults" (list $values.operatorConfig $defaults.operatorConfig) }}
{{- end }}
{{- end }}

{{/* Takes the values and a sentence. */}}
{{- define "tailkeeper.note" -}}
{{- $_ := set (first .) "_notes" (append (first .)._notes (last .)) }}
{{- end }}

{{/* A number or a boolean as its user wrote it. toString would give 1e+06. */}}
{{- define "tailkeeper.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Takes the walk's state, the path so far, a section of the values and its defaults. */}}
{{- define "tailkeeper.tidySection" -}}
{{- $walk := index . 0 }}
{{- $prefix := index . 1 }}
{{- $section := index . 2 }}
{{- $defaults := index . 3 }}
{{- /* Maps whose keys the user chooses. Any other map is a section. */}}
{{- $textMaps := list "annotations" "labels" "nodeSelector" "podAnnotations" "podLabels" "serviceAccountAnnotations" }}
{{- $freeMaps := list "affinity" "namespaceSelector" "oauthSecretVolume" "podSecurityContext" "resources" "securityContext" }}
{{- /* Here null means off, and not the default. */}}
{{- $nullable := list "installCRDs" "ingressClass.enabled" "proxyConfig.firewallMode" "operatorConfig.tailnetPollSeconds" }}
{{- $choices := dict
  "apiServerProxyConfig.allowImpersonation" (list "true" "false")
  "apiServerProxyConfig.mode" (list "true" "false" "noauth")
  "operatorConfig.image.pullPolicy" (list "Always" "IfNotPresent" "Never")
  "operatorConfig.logging" (list "info" "debug" "dev")
  "operatorConfig.sharedACMEAccountKey" (list "true" "false")
  "proxyConfig.firewallMode" (list "auto" "iptables" "nftables")
}}
{{- range $key, $value := $section }}
{{- if not (or (hasKey $defaults $key) (and (not $prefix) (has $key (list "_notes" "enabled" "global")))) }}
{{- $_ := set $walk "strays" (append $walk.strays (list $prefix $key)) }}
{{- end }}
{{- end }}
{{- range $key, $default := $defaults }}
{{- $path := print $prefix $key }}
{{- $_ := set $walk "known" (append $walk.known $path) }}
{{- $value := index $section $key }}
{{- if eq $key "defaultTags" }}
{{- $default = join "," $default }}
{{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
{{- if kindIs "string" $value }}{{ $value = nospace $value }}{{ end }}
{{- end }}
{{- $shapes := dict "map" "a map" "slice" "a list" }}
{{- $shape := get $shapes (kindOf $default) | default "a single value" }}
{{- if ne $shape (get $shapes (kindOf $value) | default "a single value") }}
{{- if $value }}{{ include "tailkeeper.note" (list $walk.root (printf "%s is ignored: it must be %s." $path $shape)) }}{{ end }}
{{- $value = index dict "" }}
{{- end }}
{{- $absent := kindIs "invalid" $value }}
{{- if kindIs "slice" $default }}
{{- $value = $value | default list }}
{{- else if has $key (concat $textMaps $freeMaps) }}
{{- $value = $value | default dict }}
{{- if and $walk.reused (ne $key "nodeSelector") }}{{ $value = mergeOverwrite (deepCopy $default) $value }}{{ end }}
{{- range $name, $entry := $value }}
{{- if kindIs "invalid" $entry }}{{ $_ = unset $value $name }}
{{- else if has $key $textMaps }}{{ $_ = set $value $name (include "tailkeeper.text" $entry) }}
{{- end }}
{{- end }}
{{- else if kindIs "map" $default }}
{{- if and $absent (eq $path "viewRole") (not $walk.reused) }}{{ $value = dict "enabled" false }}{{ end }}
{{- $value = $value | default ($absent | ternary (deepCopy $default) dict) }}
{{- include "tailkeeper.tidySection" (list $walk (print $path ".") $value $default) }}
{{- else if $absent }}
{{- if not (has $path $nullable) }}{{ $value = $default }}{{ end }}
{{- else if or (kindIs "string" $default) (hasKey $choices $path) }}
{{- $value = include "tailkeeper.text" $value }}
{{- $allowed := get $choices $path }}
{{- if and $value $allowed (not (has $value $allowed)) }}
{{- include "tailkeeper.note" (list $walk.root (printf "%s is ignored: it must be one of %s." $path (join ", " $allowed))) }}
{{- $value = $default }}
{{- else if not (or $value (has $path $nullable)) }}
{{- $value = $default }}
{{- end }}
{{- end }}
{{- if kindIs "invalid" $value }}{{ $_ = unset $section $key }}{{ else }}{{ $_ = set $section $key $value }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes the walk's state, and the section and name of a key that nothing reads. */}}
{{- define "tailkeeper.noteStray" -}}
{{- $walk := first . }}
{{- $prefix := first (last .) }}
{{- $key := last (last .) }}
{{- $name := regexReplaceAll "[-_]" (lower $key) "" }}
{{- $name = get (dict
  "apiserverproxy" "apiserverproxyconfig" "env" "extraenv" "existingsecret" "oauthsecretvolume" "loglevel" "logging"
  "operator" "operatorconfig" "proxy" "proxyconfig" "replica" "replicas" "replicacount" "replicas"
  "secretname" "oauthsecretvolume" "tags" (hasSuffix "image." $prefix | ternary "tag" "defaulttags")
) $name | default $name }}
{{- $near := list }}
{{- $far := list }}
{{- range $walk.known }}
{{- if eq (lower .) (lower (print $prefix $name)) }}{{ $near = append $near . }}
{{- /* A stray namespace is some other object's, and no wish to move the operator. */}}
{{- else if and (hasSuffix (print "." $name) (print "." (lower .))) (ne $name "namespace") }}{{ $far = append $far . }}
{{- end }}
{{- end }}
{{- $hint := "" }}
{{- with $near | default $far }}
{{- if le (len .) 2 }}{{ $hint = printf " Did you mean %s?" (join " or " .) }}{{ end }}
{{- end }}
{{- if and (eq $prefix "serviceAccount.") (eq $key "annotations") }}
{{- $hint = " Did you mean operatorConfig.serviceAccountAnnotations?" }}
{{- end }}
{{- include "tailkeeper.note" (list $walk.root (printf "%s%s is ignored.%s" $prefix $key $hint)) }}
{{- end }}

{{/* Takes the values, a path, a map and the keys that it may have. */}}
{{- define "tailkeeper.keepOnly" -}}
{{- $map := index . 2 }}
{{- range keys $map | sortAlpha }}
{{- if not (has . (last $)) }}
{{- include "tailkeeper.note" (list (first $) (printf "%s.%s is ignored." (index $ 1) .)) }}
{{- $_ := unset $map . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the values. Tidies what is copied into objects, where a stray key would fail a server-side apply. */}}
{{- define "tailkeeper.tidyLists" -}}
{{- $secrets := list }}
{{- range compact .imagePullSecrets }}
{{- $entry := kindIs "map" . | ternary . (dict "name" .) }}
{{- include "tailkeeper.keepOnly" (list $ "imagePullSecrets[]" $entry (list "name")) }}
{{- with $entry.name }}{{ $secrets = append $secrets (dict "name" (include "tailkeeper.text" .)) }}{{ end }}
{{- end }}
{{- $_ := set . "imagePullSecrets" $secrets }}
{{- $variables := list }}
{{- range compact .operatorConfig.extraEnv }}
{{- if and (kindIs "map" .) .name }}
{{- include "tailkeeper.keepOnly" (list $ "operatorConfig.extraEnv[]" . (list "name" "value" "valueFrom")) }}
{{- $_ = set . "name" (include "tailkeeper.text" .name) }}
{{- if hasKey . "value" }}{{ $_ = set . "value" (include "tailkeeper.text" .value) }}{{ end }}
{{- $variables = append $variables . }}
{{- else }}
{{- include "tailkeeper.note" (list $ "An entry of operatorConfig.extraEnv is ignored: it has no name.") }}
{{- end }}
{{- end }}
{{- $_ = set .operatorConfig "extraEnv" $variables }}
{{- include "tailkeeper.keepOnly" (list . "operatorConfig.resources" .operatorConfig.resources (list "claims" "limits" "requests")) }}
{{- end }}

{{/* Takes the values and our default repository. Drops what names the official operator's image. */}}
{{- define "tailkeeper.tidyOperatorImage" -}}
{{- $values := first . }}
{{- $image := $values.operatorConfig.image }}
{{- $official := "(^|[/-])k8s-operator(:|@|$)" }}
{{- $dropped := list }}
{{- range list "repo" "repository" }}
{{- if regexMatch $official (get $image .) }}
{{- $dropped = append $dropped . }}
{{- $_ := set $image . (eq . "repo" | ternary "" (last $)) }}
{{- end }}
{{- end }}
{{- $noneLeft := and $dropped (eq ($image.repo | default $image.repository) (last .)) }}
{{- if or $noneLeft (regexMatch "^(unstable-)?v?1\\.([5-9][0-9]|[1-9][0-9]{2})\\b" $image.tag) }}
{{- range list "tag" "digest" }}
{{- if get $image . }}{{ $dropped = append $dropped . }}{{ $_ := set $image . "" }}{{ end }}
{{- end }}
{{- end }}
{{- range $dropped }}
{{- include "tailkeeper.note" (list $values (printf "operatorConfig.image.%s is ignored: it belongs to the official operator's image." .)) }}
{{- end }}
{{- end }}

{{/* Takes operatorConfig and its defaults. The official chart has none of these, so they give way where they clash. */}}
{{- define "tailkeeper.yieldDefaults" -}}
{{- $operator := first . }}
{{- $container := $operator.securityContext }}
{{- if has "0" (list (toString $operator.podSecurityContext.runAsUser) (toString $container.runAsUser)) }}
{{- $_ := unset $operator.podSecurityContext "runAsNonRoot" }}
{{- end }}
{{- if $container.privileged }}{{ $_ := unset $container "allowPrivilegeEscalation" }}{{ end }}
{{- $requests := $operator.resources.requests | default dict }}
{{- range $name, $request := (last .).resources.requests }}
{{- $unit := regexFind "[A-Za-z]+$" $request }}
{{- $limit := get ($operator.resources.limits | default dict) $name | toString }}
{{- if and (eq (toString (get $requests $name)) $request) (hasSuffix $unit $limit) }}
{{- if lt (float64 (trimSuffix $unit $limit)) (float64 (trimSuffix $unit $request)) }}{{ $_ := set $requests $name $limit }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
