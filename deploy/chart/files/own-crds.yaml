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
              What is granted. In every list, `*` stands for any text and `{namespace}` for
              the name of the object's namespace.
            properties:
              domains:
                description: >-
                  Full names under a domain of your own, which a ProxyGroup with certificates
                  serves. Their first labels are judged by `hostnames` too.
                items:
                  type: string
                type: array
              egressTargets:
                description: "Where egress Services may lead, and the names that exposed ExternalName Services may have: addresses, CIDR ranges and DNS names."
                items:
                  type: string
                type: array
              funnel:
                description: Whether an Ingress may be opened to the internet.
                type: boolean
              hostnames:
                description: >-
                  Names of devices and Tailscale Services, without the tailnet's domain. Default
                  names are judged too.
                items:
                  type: string
                type: array
              limits:
                description: How much each namespace may have. An absent limit is no limit.
                properties:
                  egressPorts:
                    description: The ports of all egress Services.
                    format: int32
                    minimum: 0.0
                    type: integer
                  names:
                    description: Standalone proxies and Tailscale Services, together.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              namespaceSelector:
                description: The namespaces, by their labels. An empty selector selects all.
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
                description: Names of ProxyClasses. The operator's default class is always allowed.
                items:
                  type: string
                type: array
              proxyGroups:
                description: Names of ProxyGroups, of either direction.
                items:
                  type: string
                type: array
              revoke:
                description: >-
                  Whether to stop the traffic of objects that are already served and do not fit.
                  They keep their identities.
                type: boolean
              standalone:
                description: Whether an object may have a proxy of its own.
                type: boolean
              tags:
                description: >-
                  Tags for devices and Tailscale Services. The operator's default tags are always
                  allowed.
                items:
                  type: string
                type: array
            required:
            - namespaceSelector
            type: object
          status:
            description: Whom the policy applies to, and what does not fit.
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
                      description: The `metadata.generation` that this condition was set based upon.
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
                description: How many namespaces it selects.
                format: int64
                type: integer
              violations:
                description: >-
                  How many objects in those ask for, or still have, what no selecting policy
                  grants.
                format: int64
                type: integer
              violators:
                description: The first 20 of them, each with its first fault.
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
