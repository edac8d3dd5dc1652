# expect: deny
# rule: tenant-policy
# field: metadata.annotations[tailscale.com/funnel]
# why: a switch that a selecting policy leaves out grants nothing
# repair: funnel: "true" => funnel: "false"
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-confined
  labels:
    confined: "yes"
---
apiVersion: tailkeeper.dev/v1alpha1
kind: TenantPolicy
metadata:
  name: confined
spec:
  namespaceSelector:
    matchLabels:
      confined: "yes"
  hostnames: ["{namespace}-*"]
  standalone: true
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  namespace: tenant-confined
  annotations:
    tailscale.com/funnel: "true"
spec:
  ingressClassName: tailscale
  defaultBackend:
    service:
      name: site
      port:
        number: 80
