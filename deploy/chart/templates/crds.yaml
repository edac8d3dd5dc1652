{{- include "tailkeeper.tidy" . -}}
{{- /* Templates and not crds/, so that upgrades reach them. Deleting a CRD deletes every resource of its kind. */ -}}
{{- $installs := and (include "tailkeeper.full" .) (eq (toString .Values.installCRDs) "true") }}
{{- include "tailkeeper.checkLiveCRDs" (list . $installs) }}
{{- $files := list }}
{{- if $installs }}{{ $files = append $files "files/crds.yaml" }}{{ end }}
{{- if eq (toString .Values.installCRDs) "true" }}{{ $files = append $files "files/own-crds.yaml" }}{{ end }}
{{- range $files }}
{{ $.Files.Get . | replace "\nmetadata:\n" "\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n" }}
{{- end }}
