{{/*
Takes the root and whether the CRDs are installed. Fails before Helm would prune a field of a live CRD or delete one.
lookup finds nothing under `helm template`, and so under Argo CD: there only deploy/guard.yaml stops it.
*/}}
{{- define "tailkeeper.checkLiveCRDs" -}}
{{- $root := first . }}
{{- $installs := last . }}
{{- $api := "apiextensions.k8s.io/v1" }}
{{- $served := list }}
{{- range $root.Capabilities.APIVersions }}
{{- if regexMatch "^tailscale\\.com/.+/" . }}{{ $served = append $served (base .) }}{{ end }}
{{- end }}
{{- if and $served (or $installs $root.Release.IsUpgrade) }}
{{- $ours := dict }}
{{- $live := list }}
{{- range $root.Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $ours $crd.metadata.name $crd }}
{{- $served = without $served $crd.spec.names.kind }}
{{- $live = append $live (lookup $api "CustomResourceDefinition" "" $crd.metadata.name) }}
{{- end }}
{{- /* Listing every CRD is costly, so only a kind that we do not know is worth it. */}}
{{- if $served }}{{ $live = (lookup $api "CustomResourceDefinition" "" "").items | default list }}{{ end }}
{{- $deleted := list }}
{{- $lost := list }}
{{- $commands := list }}
{{- range $crd := compact $live }}
{{- $name := $crd.metadata.name }}
{{- $annotations := $crd.metadata.annotations | default dict }}
{{- if and $installs (hasKey $ours $name) }}
{{- $fields := include "tailkeeper.lostFields" (list "" (include "tailkeeper.versions" $crd | fromJson) (include "tailkeeper.versions" (get $ours $name) | fromJson)) }}
{{- if and $fields (ne (get $annotations "tailkeeper.dev/accept-pruning") (toString $crd.metadata.generation)) }}
{{- $lost = append $lost (printf "  %s:%s" $name $fields) }}
{{- $commands = append $commands (printf "  kubectl annotate --overwrite crd %s tailkeeper.dev/accept-pruning=%v" $name $crd.metadata.generation) }}
{{- end }}
{{- else if and $root.Release.IsUpgrade (eq $crd.spec.group "tailscale.com")
  (eq (get $annotations "meta.helm.sh/release-name") $root.Release.Name)
  (eq (get $annotations "meta.helm.sh/release-namespace") $root.Release.Namespace)
  (ne (get $annotations "helm.sh/resource-policy") "keep")
}}
{{- $deleted = append $deleted $name }}
{{- end }}
{{- end }}
{{- if $lost }}
{{- fail (printf "The cluster's CRDs have fields that tailkeeper's lack, and replacing them would prune those from every resource:\n%s\nSet installCRDs=false to keep the cluster's CRDs, or accept the loss with:\n%s" (join "\n" $lost) (join "\n" $commands)) }}
{{- end }}
{{- if $deleted }}
{{- fail (printf "This upgrade would delete CRDs that the release owns, and every resource of their kinds. Keep them with:\n  kubectl annotate --overwrite crd %s helm.sh/resource-policy=keep" (join " " $deleted)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* A CRD as one schema in JSON, whose properties are its versions. */}}
{{- define "tailkeeper.versions" -}}
{{- $versions := dict }}
{{- range .spec.versions }}{{ $_ := set $versions .name .schema.openAPIV3Schema }}{{ end }}
{{- dict "properties" $versions | toJson }}
{{- end }}

{{/* Takes a path, an old schema and a new one. Gives each path that only the old one has, after a space. */}}
{{- define "tailkeeper.lostFields" -}}
{{- $path := index . 0 }}
{{- $old := index . 1 }}
{{- $new := index . 2 }}
{{- range $name, $schema := $old.properties }}
{{- $field := print $path "." $name | trimPrefix "." }}
{{- if hasKey ($new.properties | default dict) $name }}
{{- include "tailkeeper.lostFields" (list $field $schema (get $new.properties $name)) }}
{{- else }} {{ $field }}
{{- end }}
{{- end }}
{{- range list "items" "additionalProperties" }}
{{- if kindIs "map" (get $old .) }}
{{- if kindIs "map" (get $new .) }}
{{- include "tailkeeper.lostFields" (list (print $path "[]") (get $old .) (get $new .)) }}
{{- else }} {{ $path }}[]
{{- end }}
{{- end }}
{{- end }}
{{- end }}
