{{- include "tailkeeper.tidy" . -}}
{{- /* Templates and not crds/, so that upgrades reach them. Deleting a CRD deletes every resource of its kind. */ -}}
{{- $installs := and (include "tailkeeper.full" .) (eq (toString .Values.installCRDs) "true") }}
{{- include "tailkeeper.checkLiveCRDs" (list . $installs) }}
{{- if $installs }}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" "\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n" }}
{{- end }}
