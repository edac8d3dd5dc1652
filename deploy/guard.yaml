# Keeps any installer from deleting the tailscale.com CRDs or pruning their fields. See docs/migrating.md.
# Apply it with kubectl and keep it out of the release, whose removal it is there to survive.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailkeeper-guard-fields
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [customresourcedefinitions]
  matchConditions:
    # The category can outlast a return to the official CRDs. Their schemas describe apiVersion, and ours do not.
    - name: becomes-tailkeepers
      expression: >-
        object.spec.group == 'tailscale.com' && 'tailscale' in object.spec.names.?categories.orValue([]) &&
        !object.spec.versions[0].?schema.?openAPIV3Schema.?properties.?apiVersion.?description.hasValue()
    # The annotation names a generation, so that it accepts one replacement and no later one.
    - name: not-accepted
      expression: >-
        oldObject.metadata.?annotations[?'tailkeeper.dev/accept-pruning'].orValue('') != string(oldObject.metadata.generation)
  variables:
    # The paths that only the old schema has, each after a space. CEL has no recursion, so each repeated line descends
    # one level: a is the pair of old and new children, and k names one. There are more levels than our schemas have.
    - name: lost
      expression: >-
        oldObject.spec.versions.map(v, !object.spec.versions.exists(w, w.name == v.name) ? ' ' + v.name :
        [[v, object.spec.versions.filter(w, w.name == v.name)[0]].map(w, w.schema.openAPIV3Schema.?properties.orValue({}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        [a.map(p, p[k]).map(s, s.?properties.orValue({?'[]': s.?items, ?'*': s.?additionalProperties}))].map(a, a[0].map(k, (!(k in a[1]) ? ' ' :
        ''
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).replace(' ', ' .' + k)).join())[0]
        ).join()
  validations:
    - expression: variables.lost == ''
      reason: Forbidden
      messageExpression: >-
        'the CRD in the cluster has fields that tailkeeper lacks, and replacing it would prune them from every resource:' +
        (size(variables.lost) > 1000 ? variables.lost.substring(0, 1000) + '...' : variables.lost) +
        '. Set installCRDs=false to keep it (see docs/migrating.md), or accept the loss with: kubectl annotate --overwrite crd ' +
        oldObject.metadata.name + ' tailkeeper.dev/accept-pruning=' + string(oldObject.metadata.generation)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailkeeper-guard-fields
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  policyName: tailkeeper-guard-fields
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailkeeper-guard-labelled
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        tailkeeper.dev/guard: "true"
    resourceRules:
      - apiGroups: ["", networking.k8s.io, rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [ingressclasses, rolebindings, roles, secrets, serviceaccounts]
  validations:
    - expression: "false"
      reason: Forbidden
      message: Tailscale proxies or their operator need this object. To delete it, first remove its label tailkeeper.dev/guard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailkeeper-guard-labelled
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  policyName: tailkeeper-guard-labelled
  validationActions: [Deny]
---
# Last, so that a refused deletion shows that the whole guard is in force.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailkeeper-guard-crds
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [customresourcedefinitions]
  validations:
    # By group, because a request to delete a collection names nothing, and a newer release may have further kinds.
    - expression: oldObject.spec.group != 'tailscale.com'
      reason: Forbidden
      message: >-
        deleting this CRD would delete every resource of its kind, and their proxies. If you mean to, lift the guard with:
        kubectl delete validatingadmissionpolicies,validatingadmissionpolicybindings -l app.kubernetes.io/name=tailkeeper-guard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailkeeper-guard-crds
  labels:
    app.kubernetes.io/name: tailkeeper-guard
spec:
  policyName: tailkeeper-guard-crds
  validationActions: [Deny]
