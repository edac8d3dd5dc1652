---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantpolicies.tailkeeper.dev
spec:
  group: tailkeeper.dev
  names:
    categories:
    - tailscale
    kind: TenantPolicy
    listKind: TenantPolicyList
    plural: tenantpolicies
    shortNames:
    - tp
    singular: tenantpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.violations
      name: Violations
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Confines the Ingresses, Services, Gateways and routes of the namespaces that it
          selects. Such a namespace may use only what some selecting policy grants; one
          that no policy selects may use anything.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              What the selected namespaces may use. An absent list grants nothing, and the
              grants of several policies add up. In every list, `*` stands for any text and
              `{namespace}` for the name of the object's namespace.
            properties:
              domains:
                description: >-
                  Full names under a domain of your own that Ingresses and Gateways may use on a
                  ProxyGroup with certificates. The first label of each name must also match
                  `hostnames`.
                items:
                  type: string
                type: array
              egressTargets:
                description: "The IP addresses, CIDR ranges and DNS names that egress Services and exposed ExternalName Services may point to. To allow several addresses, use a CIDR range: a pattern such as `10.0.*` matches none."
                items:
                  type: string
                type: array
              funnel:
                description: >-
                  Whether an Ingress may be opened to the internet with Tailscale Funnel.
                  Defaults to false.
                type: boolean
              hostnames:
                description: >-
                  Names that devices and Tailscale Services may have, without the tailnet's
                  domain. An object that sets no hostname needs its default one to match too.
                items:
                  type: string
                type: array
              limits:
                description: >-
                  Limits for each selected namespace. An absent limit means unlimited. If several
                  policies grant the same hostname or target, the highest of their limits applies.
                properties:
                  egressPorts:
                    description: >-
                      The most ports that a namespace's egress Services may list, counted together. A
                      standalone egress proxy still forwards every port.
                    format: int32
                    minimum: 0.0
                    type: integer
                  names:
                    description: >-
                      The most standalone proxies and Tailscale Services that a namespace may have,
                      counted together.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              namespaceSelector:
                description: >-
                  Selects the namespaces that the policy applies to, by their labels. `{}`
                  selects all.
                properties:
                  matchExpressions:
                    description: Further requirements, which must all hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: At least one for In and NotIn, and none otherwise.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a namespace must have, with these values.
                    type: object
                type: object
              proxyClasses:
                description: >-
                  Names of the ProxyClasses that objects may use. The operator's default
                  ProxyClass is always allowed.
                items:
                  type: string
                type: array
              proxyGroups:
                description: Names of the ingress and egress ProxyGroups that objects may use.
                items:
                  type: string
                type: array
              revoke:
                description: "Whether to stop the traffic of running objects that the policies do not allow. They keep their devices and certificates. Defaults to false: such objects keep running, but get nothing new."
                type: boolean
              standalone:
                description: >-
                  Whether an Ingress or Service may have a proxy of its own, instead of using a
                  ProxyGroup. Defaults to false.
                type: boolean
              tags:
                description: >-
                  Tags that objects may ask for in `tailscale.com/tags`. The chart's
                  `proxyConfig.defaultTags` are always allowed.
                items:
                  type: string
                type: array
            required:
            - namespaceSelector
            type: object
          status:
            description: How many namespaces the policy selects, and which of their objects violate it.
            properties:
              conditions:
                description: Ready is true when the policy is valid and in force.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The details, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: The cause as one CamelCase word, for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Name of the condition.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespaces:
                description: How many namespaces the policy selects.
                format: int64
                type: integer
              violations:
                description: >-
                  How many objects in the selected namespaces ask for, or still have, something
                  that no policy grants them.
                format: int64
                type: integer
              violators:
                description: The first 20 objects that `violations` counts, each with its first violation.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
