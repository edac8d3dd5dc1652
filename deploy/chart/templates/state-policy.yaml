{{- include "tailkeeper.tidy" . -}}
{{- /* RBAC lets a proxy patch its whole Secret, whose metadata says whose it is and what that one was granted. */ -}}
{{- if and (include "tailkeeper.full" .) .Values.proxyConfig.hardened }}
{{- $accounts := printf "system:serviceaccount:%s:" .Release.Namespace }}
{{- $operators := list (print $accounts "operator") (print $accounts .Values.serviceAccount.name) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailkeeper-proxy-state
  labels:
    {{- include "tailkeeper.selector" . | nindent 4 }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [secrets]
  matchConditions:
    - name: by-a-proxy
      expression: >-
        request.userInfo.username.startsWith('{{ $accounts }}') && !(request.userInfo.username in {{ toJson $operators }})
  validations:
    {{- range list "labels" "annotations" "ownerReferences" "finalizers" }}
    - expression: object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
      message: "metadata.{{ . }}: an account of this namespace may change only a Secret's data"
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailkeeper-proxy-state
  labels:
    {{- include "tailkeeper.selector" . | nindent 4 }}
spec:
  policyName: tailkeeper-proxy-state
  validationActions: [Deny]
{{- end }}
