---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectors.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: Connector
    listKind: ConnectorList
    plural: connectors
    shortNames:
    - cn
    singular: connector
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.subnetRoutes
      name: SubnetRoutes
      type: string
    - jsonPath: .status.isExitNode
      name: IsExitNode
      type: string
    - jsonPath: .status.isAppConnector
      name: IsAppConnector
      type: string
    - jsonPath: .status.conditions[?(@.type == "ConnectorReady")].reason
      name: Status
      type: string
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
          Tailscale devices in the cluster that act as a subnet router, an exit node or
          an app connector.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              The Connector's roles and identity. Set `subnetRouter`, `exitNode` or both, or
              else `appConnector` alone.
            properties:
              appConnector:
                description: >-
                  Carry traffic for the domains that the tailnet's policy assigns to this
                  Connector's tags.
                properties:
                  routes:
                    description: >-
                      Ranges to advertise from the start, in CIDR form. Others are learnt from DNS
                      answers.
                    items:
                      format: cidr
                      type: string
                    minItems: 1
                    type: array
                type: object
              exitNode:
                description: >-
                  Advertise the devices as exit nodes, which carry other devices' internet
                  traffic. Defaults to false.
                type: boolean
              hostname:
                description: >-
                  The device's name on the tailnet, for a single replica. Defaults to
                  `<name>-connector`.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$
                type: string
              hostnamePrefix:
                description: >-
                  Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Use it in place of
                  `hostname` with several replicas.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              proxyClass:
                description: >-
                  Name of the ProxyClass to apply to the Pods. The operator's default ProxyClass
                  does not apply to a Connector.
                type: string
              replicas:
                description: >-
                  Number of Pods, each of which is a device on the tailnet. Defaults to 1, and
                  the limit is 100. With more than 1, set `hostnamePrefix`.
                format: int32
                minimum: 0.0
                type: integer
              subnetRouter:
                description: Give the tailnet access to address ranges that the cluster can reach.
                properties:
                  advertiseRoutes:
                    description: >-
                      Ranges to advertise, in CIDR form with no host bits, such as `10.40.0.0/14`.
                      4via6 ranges are allowed.
                    items:
                      format: cidr
                      type: string
                    minItems: 1
                    type: array
                required:
                - advertiseRoutes
                type: object
              tags:
                description: >-
                  ACL tags of the devices, such as `tag:k8s`. Defaults to the chart's
                  `proxyConfig.defaultTags`. To have routes approved automatically, list these tags under
                  `autoApprovers` in the tailnet's policy.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: Name of the Tailnet to join, if not the operator's own. Cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: >-
                    devices cannot move to another tailnet; delete this object and create it anew
                    [tailnet-immutable]
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: "the Connector has no role; set subnetRouter, appConnector or exitNode: true [connector-no-role]"
              rule: >-
                has(self.subnetRouter) || has(self.appConnector) || (has(self.exitNode) &&
                self.exitNode)
            - message: >-
                an app connector can have no other role; move subnetRouter and exitNode to a
                second Connector [connector-app-exclusive]
              rule: "!has(self.appConnector) || !(has(self.subnetRouter) || (has(self.exitNode) && self.exitNode))"
            - message: >-
                several replicas cannot share one hostname; use hostnamePrefix in its place
                [connector-hostname-replicas]
              rule: "!has(self.hostname) || !has(self.replicas) || self.replicas <= 1"
            - message: >-
                hostname and hostnamePrefix are both set; remove one
                [connector-hostname-and-prefix]
              rule: "!has(self.hostname) || !has(self.hostnamePrefix)"
          status:
            description: What the operator last saw of the Connector.
            properties:
              conditions:
                description: >-
                  Ready says whether the Connector works, and if not, why. ConnectorReady says
                  whether it is set up.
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
              devices:
                description: The replicas that have logged in to the tailnet.
                items:
                  properties:
                    hostname:
                      description: The device's name on the tailnet.
                      type: string
                    staticEndpoints:
                      description: The `address:port` pairs that the device advertises for direct connections.
                      items:
                        type: string
                      type: array
                    tailnetIPs:
                      description: The device's tailnet addresses.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              hostname:
                description: The first replica's name on the tailnet.
                type: string
              isAppConnector:
                description: Whether the devices are app connectors.
                type: boolean
              isExitNode:
                description: Whether the devices offer to be exit nodes.
                type: boolean
              subnetRoutes:
                description: The advertised ranges, joined by commas.
                type: string
              tailnetIPs:
                description: The first replica's tailnet addresses.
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsconfigs.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: DNSConfig
    listKind: DNSConfigList
    plural: dnsconfigs
    shortNames:
    - dc
    singular: dnsconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nameserver.ip
      name: NameserverIP
      type: string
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
          A nameserver that resolves the ts.net names of egress targets and Ingresses for
          Pods. Point the cluster's DNS at status.nameserver.ip for the ts.net zone. A
          cluster has one DNSConfig at most.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The nameserver to run.
            properties:
              nameserver:
                description: Settings of the nameserver. `{}` takes every default.
                properties:
                  image:
                    description: The image to run.
                    properties:
                      repo:
                        description: Repository, with no tag. Defaults to `tailscale/k8s-nameserver`.
                        type: string
                      tag:
                        description: >-
                          The image's tag. Defaults to the Tailscale release that this version of the
                          operator uses by default, whatever the chart's `proxyConfig.image.tag` is.
                        type: string
                    type: object
                  pod:
                    description: Where the Pods run.
                    properties:
                      affinity:
                        description: Which nodes, and which other Pods, the Pods should run on or near.
                        properties:
                          nodeAffinity:
                            description: Describes node affinity scheduling rules for the pod.
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node matches the corresponding matchExpressions; the node(s)
                                  with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    An empty preferred scheduling term matches all objects with implicit weight 0
                                    (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                    also a no-op).
                                  properties:
                                    preference:
                                      description: A node selector term, associated with the corresponding weight.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    weight:
                                      description: >-
                                        Weight associated with matching the corresponding nodeSelectorTerm, in the
                                        range 1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to an update), the system may or may not try to eventually evict the pod from
                                  its node.
                                properties:
                                  nodeSelectorTerms:
                                    description: Required. A list of node selector terms. The terms are ORed.
                                    items:
                                      description: >-
                                        A null or empty node selector term matches no objects. The requirements of them
                                        are ANDed. The TopologySelectorTerm type implements a subset of the
                                        NodeSelectorTerm.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - nodeSelectorTerms
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          podAffinity:
                            description: >-
                              Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                              node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node has pods which matches the corresponding podAffinityTerm;
                                  the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to a pod label update), the system may or may not try to eventually evict the
                                  pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          podAntiAffinity:
                            description: >-
                              Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                              the same node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the
                                  anti-affinity expressions specified by this field, but it may choose a node that violates
                                  one or more of the expressions. The node that is most preferred is the one with
                                  the greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                                  etc.), compute a sum by iterating through the elements of this field and adding
                                  "weight" to the sum if the node has pods which matches the corresponding
                                  podAffinityTerm; the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the anti-affinity requirements specified by this field are not met at
                                  scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                                  requirements specified by this field cease to be met at some point during pod
                                  execution (e.g. due to a pod label update), the system may or may not try to eventually
                                  evict the pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                                  satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                        type: object
                      imagePullSecrets:
                        description: Secrets in the proxies' namespace that hold registry credentials.
                        items:
                          description: >-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
                          properties:
                            name:
                              default: ""
                              description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have to run the Pods.
                        type: object
                      tolerations:
                        description: The Pods' tolerations, which let them run on tainted nodes.
                        items:
                          description: >-
                            The pod this Toleration is attached to tolerates any taint that matches the
                            triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: >-
                                Effect indicates the taint effect to match. Empty means match all taint
                                effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: >-
                                Key is the taint key that the toleration applies to. Empty means match all
                                taint keys. If the key is empty, operator must be Exists; this combination means to
                                match all values and all keys.
                              type: string
                            operator:
                              description: >-
                                Operator represents a key's relationship to the value. Valid operators are
                                Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                that a pod can tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: >-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                and negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: >-
                                Value is the taint value the toleration matches to. If the operator is Exists,
                                the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                    type: object
                  replicas:
                    description: Number of nameserver Pods. Defaults to 1, and the limit is 100.
                    format: int32
                    minimum: 0.0
                    type: integer
                  service:
                    description: The Service in front of the Pods.
                    properties:
                      clusterIP:
                        description: >-
                          A fixed cluster IP for the Service `nameserver`. By default Kubernetes picks
                          one. A change takes effect only when you delete that Service, which the operator
                          then creates again.
                        type: string
                    type: object
                type: object
            required:
            - nameserver
            type: object
          status:
            description: What the operator last saw of the nameserver.
            properties:
              conditions:
                description: >-
                  Ready says whether the nameserver runs, and if not, why. NameserverReady says
                  whether it is set up.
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
              nameserver:
                description: Where the nameserver listens.
                properties:
                  ip:
                    description: >-
                      The cluster IP to forward `ts.net` queries to. It changes if you delete and
                      recreate the DNSConfig, unless `spec.nameserver.service.clusterIP` is set.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peerrelays.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: PeerRelay
    listKind: PeerRelayList
    plural: peerrelays
    shortNames:
    - pr
    singular: peerrelay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type == "PeerRelayReady")].reason
      name: Status
      type: string
    - jsonPath: .status.endpoints[*].address
      name: Endpoints
      type: string
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Tailscale devices that relay traffic between peers that cannot connect
          directly. Each replica gets a UDP load balancer of its own.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The relays and their load balancers.
            properties:
              aws:
                description: Settings for the AWS Load Balancer Controller.
                properties:
                  elasticIPs:
                    description: >-
                      The Elastic IPs of the load balancers. Entry i is for replica i, so list at
                      least as many as there are replicas.
                    items:
                      properties:
                        allocationID:
                          description: The Elastic IP's allocation, such as `eipalloc-0a1b2c3d`.
                          pattern: ^eipalloc-[0-9a-f]+$
                          type: string
                        subnetID:
                          description: The public subnet to put the load balancer in, such as `subnet-0a1b2c3d`.
                          pattern: ^subnet-[0-9a-f]+$
                          type: string
                      required:
                      - allocationID
                      - subnetID
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - elasticIPs
                type: object
              hostnamePrefix:
                description: >-
                  Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Defaults to the
                  PeerRelay's name.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              proxyClass:
                description: >-
                  Name of the ProxyClass to apply to the Pods. The operator's default ProxyClass
                  does not apply to a PeerRelay.
                type: string
              replicas:
                default: 1
                description: >-
                  Number of relays, each with a Pod and a load balancer of its own. Defaults to
                  1, and the limit is 100.
                format: int32
                minimum: 0.0
                type: integer
              service:
                description: Changes to each replica's LoadBalancer Service.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: >-
                      Annotations to add to each Service. They cannot override the operator's own,
                      which make the load balancer public on AWS and Azure and set its type and health
                      check on AWS.
                    type: object
                  ipFamilies:
                    description: >-
                      The IP families of each Service, the primary one first. Defaults to the
                      cluster's.
                    items:
                      enum:
                      - IPv4
                      - IPv6
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: atomic
                  ipFamilyPolicy:
                    description: Whether each Service has one IP family or both. Defaults to one.
                    enum:
                    - SingleStack
                    - PreferDualStack
                    - RequireDualStack
                    type: string
                  port:
                    description: The UDP port of each relay and of its Service. Defaults to 41641.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
              staticEndpoints:
                description: >-
                  Extra `ip:port` pairs that every replica advertises, such as that of a router
                  which forwards to the load balancer. Write an IPv6 address in brackets. If an
                  entry has the load balancer's own address, its port is advertised in place of the
                  Service's.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              tags:
                description: >-
                  ACL tags of the devices. Defaults to the chart's `proxyConfig.defaultTags`.
                  Peers use the relays only if a grant in the tailnet's policy allows it.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: Name of the Tailnet to join, if not the operator's own. Cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: >-
                    devices cannot move to another tailnet; delete this object and create it anew
                    [tailnet-immutable]
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: >-
                each replica needs an Elastic IP of its own; add to aws.elasticIPs, or lower
                replicas [peerrelay-eip-count]
              rule: "!has(self.aws) || self.replicas <= size(self.aws.elasticIPs)"
          status:
            description: What the operator last saw of the relays.
            properties:
              conditions:
                description: >-
                  PeerRelayReady is true when every replica has an address to advertise, has a
                  ready Pod and has logged in.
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
              endpoints:
                description: The public addresses at which peers reach the relays.
                items:
                  properties:
                    address:
                      description: An address of the replica's load balancer, or a static one.
                      type: string
                    port:
                      description: The UDP port.
                      format: int32
                      type: integer
                    replica:
                      description: Ordinal of the replica behind this address.
                      format: int32
                      type: integer
                  required:
                  - address
                  - port
                  - replica
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - replica
                - address
                x-kubernetes-list-type: map
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxyclasses.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: ProxyClass
    listKind: ProxyClassList
    plural: proxyclasses
    singular: proxyclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == "ProxyClassReady")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Reusable settings for proxy Pods. A ProxyGroup, Connector or PeerRelay names a
          class in spec.proxyClass; an Ingress or Service names it in the
          tailscale.com/proxy-class label or annotation.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              Settings that override the operator's defaults for each proxy that uses this
              ProxyClass.
            properties:
              metrics:
                description: >-
                  Prometheus metrics of the proxies. PeerRelays, standalone egress proxies and
                  Ingresses that forward cluster traffic ignore this.
                properties:
                  enable:
                    description: Serve `/metrics` on port 9002 of each Pod, with a Service in front.
                    type: boolean
                  serviceMonitor:
                    description: A Prometheus Operator ServiceMonitor for that Service.
                    properties:
                      enable:
                        description: >-
                          Create the ServiceMonitor. Needs `metrics.enable` and the Prometheus Operator's
                          CRDs.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^(([a-zA-Z0-9][-._a-zA-Z0-9]*)?[a-zA-Z0-9])?$
                          type: string
                        description: Labels to add to the ServiceMonitor, such as those that your Prometheus selects.
                        type: object
                    required:
                    - enable
                    type: object
                required:
                - enable
                type: object
                x-kubernetes-validations:
                - message: "the ServiceMonitor would have nothing to scrape; set enable: true, or turn serviceMonitor off [proxyclass-monitor-needs-metrics]"
                  rule: self.enable || !has(self.serviceMonitor) || !self.serviceMonitor.enable
              statefulSet:
                description: Changes to the proxy's StatefulSet and its Pods.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add to the StatefulSet.
                    type: object
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^(([a-zA-Z0-9][-._a-zA-Z0-9]*)?[a-zA-Z0-9])?$
                      type: string
                    description: Labels to add to the StatefulSet. The operator's own labels win.
                    type: object
                  pod:
                    description: Changes to the Pod template.
                    properties:
                      affinity:
                        description: Which nodes, and which other Pods, the Pods should run on or near.
                        properties:
                          nodeAffinity:
                            description: Describes node affinity scheduling rules for the pod.
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node matches the corresponding matchExpressions; the node(s)
                                  with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    An empty preferred scheduling term matches all objects with implicit weight 0
                                    (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                    also a no-op).
                                  properties:
                                    preference:
                                      description: A node selector term, associated with the corresponding weight.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    weight:
                                      description: >-
                                        Weight associated with matching the corresponding nodeSelectorTerm, in the
                                        range 1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to an update), the system may or may not try to eventually evict the pod from
                                  its node.
                                properties:
                                  nodeSelectorTerms:
                                    description: Required. A list of node selector terms. The terms are ORed.
                                    items:
                                      description: >-
                                        A null or empty node selector term matches no objects. The requirements of them
                                        are ANDed. The TopologySelectorTerm type implements a subset of the
                                        NodeSelectorTerm.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - nodeSelectorTerms
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          podAffinity:
                            description: >-
                              Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                              node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node has pods which matches the corresponding podAffinityTerm;
                                  the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to a pod label update), the system may or may not try to eventually evict the
                                  pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          podAntiAffinity:
                            description: >-
                              Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                              the same node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the
                                  anti-affinity expressions specified by this field, but it may choose a node that violates
                                  one or more of the expressions. The node that is most preferred is the one with
                                  the greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                                  etc.), compute a sum by iterating through the elements of this field and adding
                                  "weight" to the sum if the node has pods which matches the corresponding
                                  podAffinityTerm; the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the anti-affinity requirements specified by this field are not met at
                                  scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                                  requirements specified by this field cease to be met at some point during pod
                                  execution (e.g. due to a pod label update), the system may or may not try to eventually
                                  evict the pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                                  satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add to each Pod.
                        type: object
                      dnsConfig:
                        description: DNS settings to add to those that `dnsPolicy` gives.
                        properties:
                          nameservers:
                            description: >-
                              A list of DNS name server IP addresses. This will be appended to the base
                              nameservers generated from DNSPolicy. Duplicated nameservers will be removed.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          options:
                            description: >-
                              A list of DNS resolver options. This will be merged with the base options
                              generated from DNSPolicy. Duplicated entries will be removed. Resolution options given
                              in Options will override those that appear in the base DNSPolicy.
                            items:
                              description: PodDNSConfigOption defines DNS resolver options of a pod.
                              properties:
                                name:
                                  description: Name is this DNS resolver option's name. Required.
                                  type: string
                                value:
                                  description: Value is this DNS resolver option's value.
                                  type: string
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          searches:
                            description: >-
                              A list of DNS search domains for host-name lookup. This will be appended to the
                              base search paths generated from DNSPolicy. Duplicated search paths will be
                              removed.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      dnsPolicy:
                        description: Where the Pods get their DNS settings. `None` needs nameservers in `dnsConfig`.
                        enum:
                        - ClusterFirstWithHostNet
                        - ClusterFirst
                        - Default
                        - None
                        type: string
                      imagePullSecrets:
                        description: Secrets in the proxies' namespace that hold registry credentials.
                        items:
                          description: >-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
                          properties:
                            name:
                              default: ""
                              description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                      labels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^(([a-zA-Z0-9][-._a-zA-Z0-9]*)?[a-zA-Z0-9])?$
                          type: string
                        description: Labels to add to each Pod. The operator's own labels win.
                        type: object
                      nodeName:
                        description: Run every Pod on this node, bypassing the scheduler.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have to run the Pods.
                        type: object
                      priorityClassName:
                        description: >-
                          Name of the Pods' PriorityClass. A ProxyClass that sets anything under `pod`
                          turns the chart's `proxyConfig.priorityClassName` off for its proxies, so repeat
                          that name here to keep it.
                        type: string
                      securityContext:
                        description: Security settings for the whole Pod.
                        properties:
                          appArmorProfile:
                            description: >-
                              appArmorProfile is the AppArmor options to use by the containers in this pod.
                              Note that this field cannot be set when spec.os.name is windows.
                            properties:
                              localhostProfile:
                                description: >-
                                  localhostProfile indicates a profile loaded on the node that should be used.
                                  The profile must be preconfigured on the node to work. Must match the loaded name
                                  of the profile. Must be set if and only if type is "Localhost".
                                type: string
                              type:
                                description: "type indicates which kind of AppArmor profile will be applied. Valid options are:   Localhost - a profile pre-loaded on the node.   RuntimeDefault - the container runtime's default profile.   Unconfined - no AppArmor enforcement."
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            description: "A special supplemental group that applies to all containers in a pod. Some volume types allow the Kubelet to change the ownership of that volume to be owned by the pod:"
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            description: "fsGroupChangePolicy defines behavior of changing ownership and permission of the volume before being exposed inside Pod. This field will only apply to volume types which support fsGroup based ownership(and permissions). It will have no effect on ephemeral volume types such as: secret, configmaps and emptydir. Valid values are \"OnRootMismatch\" and \"Always\". If not specified, \"Always\" is used. Note that this field cannot be set when spec.os.name is windows."
                            type: string
                          runAsGroup:
                            description: >-
                              The GID to run the entrypoint of the container process. Uses runtime default if
                              unset. May also be set in SecurityContext.  If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence for
                              that container. Note that this field cannot be set when spec.os.name is windows.
                            format: int64
                            type: integer
                          runAsNonRoot:
                            description: >-
                              Indicates that the container must run as a non-root user. If true, the Kubelet
                              will validate the image at runtime to ensure that it does not run as UID 0 (root)
                              and fail to start the container if it does. If unset or false, no such
                              validation will be performed. May also be set in SecurityContext.  If set in both
                              SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                              precedence.
                            type: boolean
                          runAsUser:
                            description: >-
                              The UID to run the entrypoint of the container process. Defaults to user
                              specified in image metadata if unspecified. May also be set in SecurityContext.  If set
                              in both SecurityContext and PodSecurityContext, the value specified in
                              SecurityContext takes precedence for that container. Note that this field cannot be set
                              when spec.os.name is windows.
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            description: >-
                              seLinuxChangePolicy defines how the container's SELinux label is applied to all
                              volumes used by the Pod. It has no effect on nodes that do not support SELinux
                              or to volumes does not support SELinux. Valid values are "MountOption" and
                              "Recursive".
                            type: string
                          seLinuxOptions:
                            description: >-
                              The SELinux context to be applied to all containers. If unspecified, the
                              container runtime will allocate a random SELinux context for each container.  May also
                              be set in SecurityContext.  If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence for that container.
                              Note that this field cannot be set when spec.os.name is windows.
                            properties:
                              level:
                                description: Level is SELinux level label that applies to the container.
                                type: string
                              role:
                                description: Role is a SELinux role label that applies to the container.
                                type: string
                              type:
                                description: Type is a SELinux type label that applies to the container.
                                type: string
                              user:
                                description: User is a SELinux user label that applies to the container.
                                type: string
                            type: object
                          seccompProfile:
                            description: >-
                              The seccomp options to use by the containers in this pod. Note that this field
                              cannot be set when spec.os.name is windows.
                            properties:
                              localhostProfile:
                                description: >-
                                  localhostProfile indicates a profile defined in a file on the node should be
                                  used. The profile must be preconfigured on the node to work. Must be a descending
                                  path, relative to the kubelet's configured seccomp profile location. Must be set
                                  if type is "Localhost". Must NOT be set for any other type.
                                type: string
                              type:
                                description: "type indicates which kind of seccomp profile will be applied. Valid options are:"
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            description: >-
                              A list of groups applied to the first process run in each container, in
                              addition to the container's primary GID and fsGroup (if specified).  If the
                              SupplementalGroupsPolicy feature is enabled, the supplementalGroupsPolicy field determines
                              whether these are in addition to or instead of any group memberships defined in the
                              container image. If unspecified, no additional groups are added, though group
                              memberships defined in the container image may still be used, depending on the
                              supplementalGroupsPolicy field. Note that this field cannot be set when spec.os.name
                              is windows.
                            items:
                              format: int64
                              type: integer
                            type: array
                            x-kubernetes-list-type: atomic
                          supplementalGroupsPolicy:
                            description: >-
                              Defines how supplemental groups of the first container processes are
                              calculated. Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                              (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be
                              enabled and the container runtime must implement support for this feature. Note that
                              this field cannot be set when spec.os.name is windows.
                            type: string
                          sysctls:
                            description: >-
                              Sysctls hold a list of namespaced sysctls used for the pod. Pods with
                              unsupported sysctls (by the container runtime) might fail to launch. Note that this field
                              cannot be set when spec.os.name is windows.
                            items:
                              description: Sysctl defines a kernel parameter to be set
                              properties:
                                name:
                                  description: Name of a property to set
                                  type: string
                                value:
                                  description: Value of a property to set
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          windowsOptions:
                            description: >-
                              The Windows specific settings applied to all containers. If unspecified, the
                              options within a container's SecurityContext will be used. If set in both
                              SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                              precedence. Note that this field cannot be set when spec.os.name is linux.
                            properties:
                              gmsaCredentialSpec:
                                description: >-
                                  GMSACredentialSpec is where the GMSA admission webhook
                                  (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                                  by the GMSACredentialSpecName field.
                                type: string
                              gmsaCredentialSpecName:
                                description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                                type: string
                              hostProcess:
                                description: >-
                                  HostProcess determines if a container should be run as a 'Host Process'
                                  container. All of a Pod's containers must have the same effective HostProcess value (it
                                  is not allowed to have a mix of HostProcess containers and non-HostProcess
                                  containers). In addition, if HostProcess is true then HostNetwork must also be set to
                                  true.
                                type: boolean
                              runAsUserName:
                                description: >-
                                  The UserName in Windows to run the entrypoint of the container process.
                                  Defaults to the user specified in image metadata if unspecified. May also be set in
                                  PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                                  specified in SecurityContext takes precedence.
                                type: string
                            type: object
                        type: object
                      tailscaleContainer:
                        description: Changes to the container that runs Tailscale.
                        properties:
                          debug:
                            description: Debugging endpoints. Not allowed on the init container.
                            properties:
                              enable:
                                description: >-
                                  Serve Tailscale's profiling data and internal metrics on port 9001 of the Pod,
                                  with no authentication. Defaults to false.
                                type: boolean
                            type: object
                          env:
                            description: >-
                              Environment variables to add. One with the same name as a variable of the
                              operator's replaces it, except for those that a Recorder gets from `storage` and
                              `enableUI`. In a ProxyClass, variables that would make the proxy exit, such as
                              `TS_EXTRA_ARGS`, are refused.
                            items:
                              properties:
                                name:
                                  description: Name of the variable.
                                  pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                                  type: string
                                value:
                                  description: >-
                                    Its value, empty by default. Kubernetes expands `$(OTHER)` to an earlier
                                    variable.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          image:
                            description: Image to run in place of the operator's default.
                            type: string
                          imagePullPolicy:
                            description: When the kubelet pulls the image.
                            enum:
                            - Always
                            - Never
                            - IfNotPresent
                            type: string
                          resources:
                            description: CPU and memory requests and limits.
                            properties:
                              claims:
                                description: >-
                                  Claims lists the names of resources, defined in spec.resourceClaims, that are
                                  used by this container.
                                items:
                                  description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                                  properties:
                                    name:
                                      description: >-
                                        Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                        where this field is used. It makes that resource available inside a container.
                                      type: string
                                    request:
                                      description: >-
                                        Request is the name chosen for a request in the referenced claim. If empty,
                                        everything from the claim is made available, otherwise only the result of this
                                        request.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              limits:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                              requests:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                            type: object
                          securityContext:
                            description: Security settings for the container. They replace the operator's as a whole.
                            properties:
                              allowPrivilegeEscalation:
                                description: "AllowPrivilegeEscalation controls whether a process can gain more privileges than its parent process. This bool directly controls if the no_new_privs flag will be set on the container process. AllowPrivilegeEscalation is true always when the container is: 1) run as Privileged 2) has CAP_SYS_ADMIN Note that this field cannot be set when spec.os.name is windows."
                                type: boolean
                              appArmorProfile:
                                description: >-
                                  appArmorProfile is the AppArmor options to use by this container. If set, this
                                  profile overrides the pod's appArmorProfile. Note that this field cannot be set
                                  when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile loaded on the node that should be used.
                                      The profile must be preconfigured on the node to work. Must match the loaded name
                                      of the profile. Must be set if and only if type is "Localhost".
                                    type: string
                                  type:
                                    description: "type indicates which kind of AppArmor profile will be applied. Valid options are:   Localhost - a profile pre-loaded on the node.   RuntimeDefault - the container runtime's default profile.   Unconfined - no AppArmor enforcement."
                                    type: string
                                required:
                                - type
                                type: object
                              capabilities:
                                description: >-
                                  The capabilities to add/drop when running containers. Defaults to the default
                                  set of capabilities granted by the container runtime. Note that this field cannot
                                  be set when spec.os.name is windows.
                                properties:
                                  add:
                                    description: Added capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  drop:
                                    description: Removed capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              privileged:
                                description: >-
                                  Run container in privileged mode. Processes in privileged containers are
                                  essentially equivalent to root on the host. Defaults to false. Note that this field
                                  cannot be set when spec.os.name is windows.
                                type: boolean
                              procMount:
                                description: >-
                                  procMount denotes the type of proc mount to use for the containers. The default
                                  value is Default which uses the container runtime defaults for readonly paths
                                  and masked paths. This requires the ProcMountType feature flag to be enabled. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: string
                              readOnlyRootFilesystem:
                                description: >-
                                  Whether this container has a read-only root filesystem. Default is false. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: boolean
                              runAsGroup:
                                description: >-
                                  The GID to run the entrypoint of the container process. Uses runtime default if
                                  unset. May also be set in PodSecurityContext.  If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is windows.
                                format: int64
                                type: integer
                              runAsNonRoot:
                                description: >-
                                  Indicates that the container must run as a non-root user. If true, the Kubelet
                                  will validate the image at runtime to ensure that it does not run as UID 0 (root)
                                  and fail to start the container if it does. If unset or false, no such
                                  validation will be performed. May also be set in PodSecurityContext.  If set in both
                                  SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                                  precedence.
                                type: boolean
                              runAsUser:
                                description: >-
                                  The UID to run the entrypoint of the container process. Defaults to user
                                  specified in image metadata if unspecified. May also be set in PodSecurityContext.  If
                                  set in both SecurityContext and PodSecurityContext, the value specified in
                                  SecurityContext takes precedence. Note that this field cannot be set when spec.os.name
                                  is windows.
                                format: int64
                                type: integer
                              seLinuxOptions:
                                description: >-
                                  The SELinux context to be applied to the container. If unspecified, the
                                  container runtime will allocate a random SELinux context for each container.  May also
                                  be set in PodSecurityContext.  If set in both SecurityContext and
                                  PodSecurityContext, the value specified in SecurityContext takes precedence. Note that this field
                                  cannot be set when spec.os.name is windows.
                                properties:
                                  level:
                                    description: Level is SELinux level label that applies to the container.
                                    type: string
                                  role:
                                    description: Role is a SELinux role label that applies to the container.
                                    type: string
                                  type:
                                    description: Type is a SELinux type label that applies to the container.
                                    type: string
                                  user:
                                    description: User is a SELinux user label that applies to the container.
                                    type: string
                                type: object
                              seccompProfile:
                                description: >-
                                  The seccomp options to use by this container. If seccomp options are provided
                                  at both the pod & container level, the container options override the pod options.
                                  Note that this field cannot be set when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile defined in a file on the node should be
                                      used. The profile must be preconfigured on the node to work. Must be a descending
                                      path, relative to the kubelet's configured seccomp profile location. Must be set
                                      if type is "Localhost". Must NOT be set for any other type.
                                    type: string
                                  type:
                                    description: "type indicates which kind of seccomp profile will be applied. Valid options are:"
                                    type: string
                                required:
                                - type
                                type: object
                              windowsOptions:
                                description: >-
                                  The Windows specific settings applied to all containers. If unspecified, the
                                  options from the PodSecurityContext will be used. If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is linux.
                                properties:
                                  gmsaCredentialSpec:
                                    description: >-
                                      GMSACredentialSpec is where the GMSA admission webhook
                                      (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                                      by the GMSACredentialSpecName field.
                                    type: string
                                  gmsaCredentialSpecName:
                                    description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                                    type: string
                                  hostProcess:
                                    description: >-
                                      HostProcess determines if a container should be run as a 'Host Process'
                                      container. All of a Pod's containers must have the same effective HostProcess value (it
                                      is not allowed to have a mix of HostProcess containers and non-HostProcess
                                      containers). In addition, if HostProcess is true then HostNetwork must also be set to
                                      true.
                                    type: boolean
                                  runAsUserName:
                                    description: >-
                                      The UserName in Windows to run the entrypoint of the container process.
                                      Defaults to the user specified in image metadata if unspecified. May also be set in
                                      PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                                      specified in SecurityContext takes precedence.
                                    type: string
                                type: object
                            type: object
                        type: object
                      tailscaleInitContainer:
                        description: >-
                          Changes to the init container that turns on IP forwarding. A `kube-apiserver`
                          ProxyGroup has none.
                        properties:
                          debug:
                            description: Debugging endpoints. Not allowed on the init container.
                            properties:
                              enable:
                                description: >-
                                  Serve Tailscale's profiling data and internal metrics on port 9001 of the Pod,
                                  with no authentication. Defaults to false.
                                type: boolean
                            type: object
                          env:
                            description: >-
                              Environment variables to add. One with the same name as a variable of the
                              operator's replaces it, except for those that a Recorder gets from `storage` and
                              `enableUI`. In a ProxyClass, variables that would make the proxy exit, such as
                              `TS_EXTRA_ARGS`, are refused.
                            items:
                              properties:
                                name:
                                  description: Name of the variable.
                                  pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                                  type: string
                                value:
                                  description: >-
                                    Its value, empty by default. Kubernetes expands `$(OTHER)` to an earlier
                                    variable.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          image:
                            description: Image to run in place of the operator's default.
                            type: string
                          imagePullPolicy:
                            description: When the kubelet pulls the image.
                            enum:
                            - Always
                            - Never
                            - IfNotPresent
                            type: string
                          resources:
                            description: CPU and memory requests and limits.
                            properties:
                              claims:
                                description: >-
                                  Claims lists the names of resources, defined in spec.resourceClaims, that are
                                  used by this container.
                                items:
                                  description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                                  properties:
                                    name:
                                      description: >-
                                        Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                        where this field is used. It makes that resource available inside a container.
                                      type: string
                                    request:
                                      description: >-
                                        Request is the name chosen for a request in the referenced claim. If empty,
                                        everything from the claim is made available, otherwise only the result of this
                                        request.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              limits:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                              requests:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                            type: object
                          securityContext:
                            description: Security settings for the container. They replace the operator's as a whole.
                            properties:
                              allowPrivilegeEscalation:
                                description: "AllowPrivilegeEscalation controls whether a process can gain more privileges than its parent process. This bool directly controls if the no_new_privs flag will be set on the container process. AllowPrivilegeEscalation is true always when the container is: 1) run as Privileged 2) has CAP_SYS_ADMIN Note that this field cannot be set when spec.os.name is windows."
                                type: boolean
                              appArmorProfile:
                                description: >-
                                  appArmorProfile is the AppArmor options to use by this container. If set, this
                                  profile overrides the pod's appArmorProfile. Note that this field cannot be set
                                  when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile loaded on the node that should be used.
                                      The profile must be preconfigured on the node to work. Must match the loaded name
                                      of the profile. Must be set if and only if type is "Localhost".
                                    type: string
                                  type:
                                    description: "type indicates which kind of AppArmor profile will be applied. Valid options are:   Localhost - a profile pre-loaded on the node.   RuntimeDefault - the container runtime's default profile.   Unconfined - no AppArmor enforcement."
                                    type: string
                                required:
                                - type
                                type: object
                              capabilities:
                                description: >-
                                  The capabilities to add/drop when running containers. Defaults to the default
                                  set of capabilities granted by the container runtime. Note that this field cannot
                                  be set when spec.os.name is windows.
                                properties:
                                  add:
                                    description: Added capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  drop:
                                    description: Removed capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              privileged:
                                description: >-
                                  Run container in privileged mode. Processes in privileged containers are
                                  essentially equivalent to root on the host. Defaults to false. Note that this field
                                  cannot be set when spec.os.name is windows.
                                type: boolean
                              procMount:
                                description: >-
                                  procMount denotes the type of proc mount to use for the containers. The default
                                  value is Default which uses the container runtime defaults for readonly paths
                                  and masked paths. This requires the ProcMountType feature flag to be enabled. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: string
                              readOnlyRootFilesystem:
                                description: >-
                                  Whether this container has a read-only root filesystem. Default is false. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: boolean
                              runAsGroup:
                                description: >-
                                  The GID to run the entrypoint of the container process. Uses runtime default if
                                  unset. May also be set in PodSecurityContext.  If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is windows.
                                format: int64
                                type: integer
                              runAsNonRoot:
                                description: >-
                                  Indicates that the container must run as a non-root user. If true, the Kubelet
                                  will validate the image at runtime to ensure that it does not run as UID 0 (root)
                                  and fail to start the container if it does. If unset or false, no such
                                  validation will be performed. May also be set in PodSecurityContext.  If set in both
                                  SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                                  precedence.
                                type: boolean
                              runAsUser:
                                description: >-
                                  The UID to run the entrypoint of the container process. Defaults to user
                                  specified in image metadata if unspecified. May also be set in PodSecurityContext.  If
                                  set in both SecurityContext and PodSecurityContext, the value specified in
                                  SecurityContext takes precedence. Note that this field cannot be set when spec.os.name
                                  is windows.
                                format: int64
                                type: integer
                              seLinuxOptions:
                                description: >-
                                  The SELinux context to be applied to the container. If unspecified, the
                                  container runtime will allocate a random SELinux context for each container.  May also
                                  be set in PodSecurityContext.  If set in both SecurityContext and
                                  PodSecurityContext, the value specified in SecurityContext takes precedence. Note that this field
                                  cannot be set when spec.os.name is windows.
                                properties:
                                  level:
                                    description: Level is SELinux level label that applies to the container.
                                    type: string
                                  role:
                                    description: Role is a SELinux role label that applies to the container.
                                    type: string
                                  type:
                                    description: Type is a SELinux type label that applies to the container.
                                    type: string
                                  user:
                                    description: User is a SELinux user label that applies to the container.
                                    type: string
                                type: object
                              seccompProfile:
                                description: >-
                                  The seccomp options to use by this container. If seccomp options are provided
                                  at both the pod & container level, the container options override the pod options.
                                  Note that this field cannot be set when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile defined in a file on the node should be
                                      used. The profile must be preconfigured on the node to work. Must be a descending
                                      path, relative to the kubelet's configured seccomp profile location. Must be set
                                      if type is "Localhost". Must NOT be set for any other type.
                                    type: string
                                  type:
                                    description: "type indicates which kind of seccomp profile will be applied. Valid options are:"
                                    type: string
                                required:
                                - type
                                type: object
                              windowsOptions:
                                description: >-
                                  The Windows specific settings applied to all containers. If unspecified, the
                                  options from the PodSecurityContext will be used. If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is linux.
                                properties:
                                  gmsaCredentialSpec:
                                    description: >-
                                      GMSACredentialSpec is where the GMSA admission webhook
                                      (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                                      by the GMSACredentialSpecName field.
                                    type: string
                                  gmsaCredentialSpecName:
                                    description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                                    type: string
                                  hostProcess:
                                    description: >-
                                      HostProcess determines if a container should be run as a 'Host Process'
                                      container. All of a Pod's containers must have the same effective HostProcess value (it
                                      is not allowed to have a mix of HostProcess containers and non-HostProcess
                                      containers). In addition, if HostProcess is true then HostNetwork must also be set to
                                      true.
                                    type: boolean
                                  runAsUserName:
                                    description: >-
                                      The UserName in Windows to run the entrypoint of the container process.
                                      Defaults to the user specified in image metadata if unspecified. May also be set in
                                      PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                                      specified in SecurityContext takes precedence.
                                    type: string
                                type: object
                            type: object
                        type: object
                      tolerations:
                        description: The Pods' tolerations, which let them run on tainted nodes.
                        items:
                          description: >-
                            The pod this Toleration is attached to tolerates any taint that matches the
                            triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: >-
                                Effect indicates the taint effect to match. Empty means match all taint
                                effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: >-
                                Key is the taint key that the toleration applies to. Empty means match all
                                taint keys. If the key is empty, operator must be Exists; this combination means to
                                match all values and all keys.
                              type: string
                            operator:
                              description: >-
                                Operator represents a key's relationship to the value. Valid operators are
                                Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                that a pod can tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: >-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                and negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: >-
                                Value is the taint value the toleration matches to. If the operator is Exists,
                                the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        description: How to spread the Pods over zones or nodes.
                        items:
                          description: >-
                            TopologySpreadConstraint specifies how to spread matching pods among the given
                            topology.
                          properties:
                            labelSelector:
                              description: >-
                                LabelSelector is used to find matching pods. Pods that match this label
                                selector are counted to determine the number of pods in their corresponding topology
                                domain.
                              properties:
                                matchExpressions:
                                  description: >-
                                    matchExpressions is a list of label selector requirements. The requirements are
                                    ANDed.
                                  items:
                                    description: >-
                                      A label selector requirement is a selector that contains values, a key, and an
                                      operator that relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the selector applies to.
                                        type: string
                                      operator:
                                        description: >-
                                          operator represents a key's relationship to a set of values. Valid operators
                                          are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: >-
                                          values is an array of string values. If the operator is In or NotIn, the values
                                          array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                          array must be empty. This array is replaced during a strategic merge patch.
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                    matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                    "key", the operator is "In", and the values array contains only "value". The
                                    requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            matchLabelKeys:
                              description: >-
                                MatchLabelKeys is a set of pod label keys to select the pods over which
                                spreading will be calculated. The keys are used to lookup values from the incoming pod
                                labels, those key-value labels are ANDed with labelSelector to select the group of
                                existing pods over which spreading will be calculated for the incoming pod. The
                                same key is forbidden to exist in both MatchLabelKeys and LabelSelector.
                                MatchLabelKeys cannot be set when LabelSelector isn't set. Keys that don't exist in the
                                incoming pod labels will be ignored. A null or empty list means only match against
                                labelSelector.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            maxSkew:
                              description: "MaxSkew describes the degree to which pods may be unevenly distributed. When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference between the number of matching pods in the target topology and the global minimum. The global minimum is the minimum number of matching pods in an eligible domain or zero if the number of eligible domains is less than MinDomains. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 2/2/1: In this case, the global minimum is 1. | zone1 | zone2 | zone3 | |  P P  |  P P  |   P   | - if MaxSkew is 1, incoming pod can only be scheduled to zone3 to become 2/2/2; scheduling it onto zone1(zone2) would make the ActualSkew(3-1) on zone1(zone2) violate MaxSkew(1). - if MaxSkew is 2, incoming pod can be scheduled onto any zone. When `whenUnsatisfiable=ScheduleAnyway`, it is used to give higher precedence to topologies that satisfy it. It's a required field. Default value is 1 and 0 is not allowed."
                              format: int32
                              type: integer
                            minDomains:
                              description: >-
                                MinDomains indicates a minimum number of eligible domains. When the number of
                                eligible domains with matching topology keys is less than minDomains, Pod Topology
                                Spread treats "global minimum" as 0, and then the calculation of Skew is
                                performed. And when the number of eligible domains with matching topology keys equals or
                                greater than minDomains, this value has no effect on scheduling. As a result,
                                when the number of eligible domains is less than minDomains, scheduler won't
                                schedule more than maxSkew Pods to those domains. If value is nil, the constraint
                                behaves as if MinDomains is equal to 1. Valid values are integers greater than 0. When
                                value is not nil, WhenUnsatisfiable must be DoNotSchedule.
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              description: "NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector when calculating pod topology spread skew. Options are: - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations. - Ignore: nodeAffinity/nodeSelector are ignored. All nodes are included in the calculations."
                              type: string
                            nodeTaintsPolicy:
                              description: "NodeTaintsPolicy indicates how we will treat node taints when calculating pod topology spread skew. Options are: - Honor: nodes without taints, along with tainted nodes for which the incoming pod has a toleration, are included. - Ignore: node taints are ignored. All nodes are included."
                              type: string
                            topologyKey:
                              description: >-
                                TopologyKey is the key of node labels. Nodes that have a label with this key
                                and identical values are considered to be in the same topology. We consider each
                                <key, value> as a "bucket", and try to put balanced number of pods into each
                                bucket. We define a domain as a particular instance of a topology. Also, we define an
                                eligible domain as a domain whose nodes meet the requirements of
                                nodeAffinityPolicy and nodeTaintsPolicy. e.g. If TopologyKey is "kubernetes.io/hostname", each
                                Node is a domain of that topology. And, if TopologyKey is
                                "topology.kubernetes.io/zone", each zone is a domain of that topology. It's a required field.
                              type: string
                            whenUnsatisfiable:
                              description: "WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy the spread constraint. - DoNotSchedule (default) tells the scheduler not to schedule it. - ScheduleAnyway tells the scheduler to schedule the pod in any location,   but giving higher precedence to topologies that would help reduce the   skew. A constraint is considered \"Unsatisfiable\" for an incoming pod if and only if every possible node assignment for that pod would violate \"MaxSkew\" on some topology. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 3/1/1: | zone1 | zone2 | zone3 | | P P P |   P   |   P   | If WhenUnsatisfiable is set to DoNotSchedule, incoming pod can only be scheduled to zone2(zone3) to become 3/2/1(3/1/2) as ActualSkew(2-1) on zone2(zone3) satisfies MaxSkew(1). In other words, the cluster can still be imbalanced, but scheduler won't make it *more* imbalanced. It's a required field."
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        type: array
                    type: object
                type: object
              staticEndpoints:
                description: >-
                  Fixed addresses at which peers can reach the replicas of a ProxyGroup or
                  Connector directly. Other proxies ignore it.
                properties:
                  nodePort:
                    description: >-
                      Give each replica a NodePort Service, and advertise that port on nodes'
                      external addresses.
                    properties:
                      ports:
                        description: >-
                          The node ports to choose from. Each replica that uses this ProxyClass takes
                          one. They must be in the cluster's NodePort range, and must not overlap those of
                          another ProxyClass.
                        items:
                          properties:
                            endPort:
                              description: The last port of the range. Leave it out for a single port.
                              type: integer
                            port:
                              description: A port, or the first of a range.
                              type: integer
                          required:
                          - port
                          type: object
                        minItems: 1
                        type: array
                      selector:
                        additionalProperties:
                          type: string
                        description: >-
                          Selects nodes by their labels. Each replica advertises up to two of their
                          ExternalIPs, or of their InternalIPs if no selected node has an ExternalIP. Defaults
                          to all nodes.
                        type: object
                    required:
                    - ports
                    type: object
                required:
                - nodePort
                type: object
              tailscale:
                description: Settings of the Tailscale client in each proxy.
                properties:
                  acceptRoutes:
                    description: Use the subnet routes that other devices advertise. Defaults to false.
                    type: boolean
                type: object
              useLetsEncryptStagingEnvironment:
                description: >-
                  Get certificates from Let's Encrypt's staging service, which has higher rate
                  limits and which clients do not trust. Defaults to false.
                type: boolean
            type: object
          status:
            description: Whether the class can be used.
            properties:
              conditions:
                description: ProxyClassReady is true when the class is valid. Proxies wait for that.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxygrouppolicies.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: ProxyGroupPolicy
    listKind: ProxyGroupPolicyList
    plural: proxygrouppolicies
    shortNames:
    - pgp
    singular: proxygrouppolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Limits the ProxyGroups that a namespace's Ingresses and Services may use. A
          namespace with no policy may use any group; one with several may use what any of
          them allows.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              The groups that are allowed. An empty or absent list allows none, and there are
              no wildcards.
            properties:
              egress:
                description: Names of the egress ProxyGroups that egress Services may use.
                items:
                  type: string
                type: array
              ingress:
                description: >-
                  Names of the ingress ProxyGroups that Ingresses, Gateways and exposed Services
                  may use.
                items:
                  type: string
                type: array
            type: object
          status:
            description: "Empty: a policy takes effect as soon as it exists."
            properties:
              conditions:
                description: No condition is set.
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
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxygroups.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: ProxyGroup
    listKind: ProxyGroupList
    plural: proxygroups
    shortNames:
    - pg
    singular: proxygroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == "ProxyGroupReady")].reason
      name: Status
      type: string
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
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
          A set of Tailscale proxies that Ingresses and Services share by naming it in
          their tailscale.com/proxy-group annotation, or that puts the Kubernetes API server
          on the tailnet.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the group's proxies do and how many there are.
            properties:
              hostnamePrefix:
                description: >-
                  Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Defaults to the
                  group's name.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              kubeAPIServer:
                description: Settings for type `kube-apiserver`. Other types ignore them.
                properties:
                  hostname:
                    description: >-
                      First label of the DNS name that all replicas serve. Defaults to the group's
                      name.
                    pattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                    type: string
                  mode:
                    description: "`auth`, the default, impersonates the caller's tailnet identity, and needs the chart's `apiServerProxyConfig.allowImpersonation`. `noauth` passes requests on as they are, so callers bring their own credentials."
                    enum:
                    - auth
                    - noauth
                    type: string
                type: object
              proxyClass:
                description: >-
                  Name of the ProxyClass to apply to the Pods. Defaults to the chart's
                  `proxyConfig.defaultProxyClass`, if set.
                type: string
              replicas:
                description: Number of proxy Pods. Defaults to 2, and the limit is 100.
                format: int32
                minimum: 0.0
                type: integer
              tags:
                description: >-
                  ACL tags of the devices, such as `tag:k8s`. Defaults to the chart's
                  `proxyConfig.defaultTags`. In the tailnet's policy, `tagOwners` must list the operator's tag
                  as their owner. A change retags the running devices.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: Name of the Tailnet to join, if not the operator's own. Cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: >-
                    devices cannot move to another tailnet; delete this object and create it anew
                    [tailnet-immutable]
                  rule: self == oldSelf
              type:
                description: "`egress` lets Pods reach the tailnet, `ingress` lets the tailnet reach Services, and `kube-apiserver` lets it reach the Kubernetes API. Cannot be changed."
                enum:
                - egress
                - ingress
                - kube-apiserver
                type: string
                x-kubernetes-validations:
                - message: >-
                    a group keeps its type; create a second ProxyGroup for the other type
                    [proxygroup-type-immutable]
                  rule: self == oldSelf
            required:
            - type
            type: object
          status:
            description: What the operator last saw of the group.
            properties:
              conditions:
                description: >-
                  Ready says whether the ProxyGroup works, and if not, why. ProxyGroupAvailable
                  is true while any replica is on the tailnet, and ProxyGroupReady while all are and
                  no rollout is under way. Type `kube-apiserver` adds KubeAPIServerProxyValid and
                  KubeAPIServerProxyConfigured.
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
              devices:
                description: The replicas that have logged in to the tailnet.
                items:
                  properties:
                    hostname:
                      description: The device's name on the tailnet.
                      type: string
                    staticEndpoints:
                      description: The `address:port` pairs that the device advertises for direct connections.
                      items:
                        type: string
                      type: array
                    tailnetIPs:
                      description: The device's tailnet addresses.
                      items:
                        type: string
                      type: array
                  required:
                  - hostname
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - hostname
                x-kubernetes-list-type: map
              url:
                description: Where a `kube-apiserver` group serves the Kubernetes API.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recorders.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: Recorder
    listKind: RecorderList
    plural: recorders
    shortNames:
    - rec
    singular: recorder
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == "RecorderReady")].reason
      name: Status
      type: string
    - jsonPath: .status.devices[?(@.url != "")].url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Tailscale devices that receive and store recordings of SSH and kubectl sessions.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              Where recordings go and how they are viewed. Set `enableUI`, `storage.s3` or
              both.
            properties:
              enableUI:
                description: >-
                  Serve a web page on the tailnet that lists and plays recordings. Defaults to
                  false.
                type: boolean
              replicas:
                default: 1
                description: >-
                  Number of recorder Pods. Defaults to 1, and the limit is 100. More than 1 needs
                  `storage.s3`.
                format: int32
                minimum: 0.0
                type: integer
              statefulSet:
                description: Changes to the recorder's StatefulSet and its Pods.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add to the StatefulSet.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add to the StatefulSet. The operator's own labels win.
                    type: object
                  pod:
                    description: Changes to the Pod template.
                    properties:
                      affinity:
                        description: Which nodes, and which other Pods, the Pods should run on or near.
                        properties:
                          nodeAffinity:
                            description: Describes node affinity scheduling rules for the pod.
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node matches the corresponding matchExpressions; the node(s)
                                  with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    An empty preferred scheduling term matches all objects with implicit weight 0
                                    (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                    also a no-op).
                                  properties:
                                    preference:
                                      description: A node selector term, associated with the corresponding weight.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    weight:
                                      description: >-
                                        Weight associated with matching the corresponding nodeSelectorTerm, in the
                                        range 1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to an update), the system may or may not try to eventually evict the pod from
                                  its node.
                                properties:
                                  nodeSelectorTerms:
                                    description: Required. A list of node selector terms. The terms are ORed.
                                    items:
                                      description: >-
                                        A null or empty node selector term matches no objects. The requirements of them
                                        are ANDed. The TopologySelectorTerm type implements a subset of the
                                        NodeSelectorTerm.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - nodeSelectorTerms
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          podAffinity:
                            description: >-
                              Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                              node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node has pods which matches the corresponding podAffinityTerm;
                                  the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to a pod label update), the system may or may not try to eventually evict the
                                  pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          podAntiAffinity:
                            description: >-
                              Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                              the same node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the
                                  anti-affinity expressions specified by this field, but it may choose a node that violates
                                  one or more of the expressions. The node that is most preferred is the one with
                                  the greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                                  etc.), compute a sum by iterating through the elements of this field and adding
                                  "weight" to the sum if the node has pods which matches the corresponding
                                  podAffinityTerm; the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the anti-affinity requirements specified by this field are not met at
                                  scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                                  requirements specified by this field cease to be met at some point during pod
                                  execution (e.g. due to a pod label update), the system may or may not try to eventually
                                  evict the pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                                  satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add to each Pod.
                        type: object
                      container:
                        description: Changes to the recorder's container.
                        properties:
                          env:
                            description: >-
                              Environment variables to add. One with the same name as a variable of the
                              operator's replaces it, except for those that a Recorder gets from `storage` and
                              `enableUI`. In a ProxyClass, variables that would make the proxy exit, such as
                              `TS_EXTRA_ARGS`, are refused.
                            items:
                              properties:
                                name:
                                  description: Name of the variable.
                                  pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                                  type: string
                                value:
                                  description: >-
                                    Its value, empty by default. Kubernetes expands `$(OTHER)` to an earlier
                                    variable.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          image:
                            description: Image to run in place of the operator's default.
                            type: string
                          imagePullPolicy:
                            description: When the kubelet pulls the image.
                            enum:
                            - Always
                            - Never
                            - IfNotPresent
                            type: string
                          resources:
                            description: CPU and memory requests and limits.
                            properties:
                              claims:
                                description: >-
                                  Claims lists the names of resources, defined in spec.resourceClaims, that are
                                  used by this container.
                                items:
                                  description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                                  properties:
                                    name:
                                      description: >-
                                        Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                        where this field is used. It makes that resource available inside a container.
                                      type: string
                                    request:
                                      description: >-
                                        Request is the name chosen for a request in the referenced claim. If empty,
                                        everything from the claim is made available, otherwise only the result of this
                                        request.
                                      type: string
                                  required:
                                  - name
                                  type: object
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              limits:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                              requests:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: An amount, such as `100m`, `64Mi` or `2`.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                                type: object
                            type: object
                          securityContext:
                            description: Security settings for the container. They replace the operator's as a whole.
                            properties:
                              allowPrivilegeEscalation:
                                description: "AllowPrivilegeEscalation controls whether a process can gain more privileges than its parent process. This bool directly controls if the no_new_privs flag will be set on the container process. AllowPrivilegeEscalation is true always when the container is: 1) run as Privileged 2) has CAP_SYS_ADMIN Note that this field cannot be set when spec.os.name is windows."
                                type: boolean
                              appArmorProfile:
                                description: >-
                                  appArmorProfile is the AppArmor options to use by this container. If set, this
                                  profile overrides the pod's appArmorProfile. Note that this field cannot be set
                                  when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile loaded on the node that should be used.
                                      The profile must be preconfigured on the node to work. Must match the loaded name
                                      of the profile. Must be set if and only if type is "Localhost".
                                    type: string
                                  type:
                                    description: "type indicates which kind of AppArmor profile will be applied. Valid options are:   Localhost - a profile pre-loaded on the node.   RuntimeDefault - the container runtime's default profile.   Unconfined - no AppArmor enforcement."
                                    type: string
                                required:
                                - type
                                type: object
                              capabilities:
                                description: >-
                                  The capabilities to add/drop when running containers. Defaults to the default
                                  set of capabilities granted by the container runtime. Note that this field cannot
                                  be set when spec.os.name is windows.
                                properties:
                                  add:
                                    description: Added capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  drop:
                                    description: Removed capabilities
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              privileged:
                                description: >-
                                  Run container in privileged mode. Processes in privileged containers are
                                  essentially equivalent to root on the host. Defaults to false. Note that this field
                                  cannot be set when spec.os.name is windows.
                                type: boolean
                              procMount:
                                description: >-
                                  procMount denotes the type of proc mount to use for the containers. The default
                                  value is Default which uses the container runtime defaults for readonly paths
                                  and masked paths. This requires the ProcMountType feature flag to be enabled. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: string
                              readOnlyRootFilesystem:
                                description: >-
                                  Whether this container has a read-only root filesystem. Default is false. Note
                                  that this field cannot be set when spec.os.name is windows.
                                type: boolean
                              runAsGroup:
                                description: >-
                                  The GID to run the entrypoint of the container process. Uses runtime default if
                                  unset. May also be set in PodSecurityContext.  If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is windows.
                                format: int64
                                type: integer
                              runAsNonRoot:
                                description: >-
                                  Indicates that the container must run as a non-root user. If true, the Kubelet
                                  will validate the image at runtime to ensure that it does not run as UID 0 (root)
                                  and fail to start the container if it does. If unset or false, no such
                                  validation will be performed. May also be set in PodSecurityContext.  If set in both
                                  SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                                  precedence.
                                type: boolean
                              runAsUser:
                                description: >-
                                  The UID to run the entrypoint of the container process. Defaults to user
                                  specified in image metadata if unspecified. May also be set in PodSecurityContext.  If
                                  set in both SecurityContext and PodSecurityContext, the value specified in
                                  SecurityContext takes precedence. Note that this field cannot be set when spec.os.name
                                  is windows.
                                format: int64
                                type: integer
                              seLinuxOptions:
                                description: >-
                                  The SELinux context to be applied to the container. If unspecified, the
                                  container runtime will allocate a random SELinux context for each container.  May also
                                  be set in PodSecurityContext.  If set in both SecurityContext and
                                  PodSecurityContext, the value specified in SecurityContext takes precedence. Note that this field
                                  cannot be set when spec.os.name is windows.
                                properties:
                                  level:
                                    description: Level is SELinux level label that applies to the container.
                                    type: string
                                  role:
                                    description: Role is a SELinux role label that applies to the container.
                                    type: string
                                  type:
                                    description: Type is a SELinux type label that applies to the container.
                                    type: string
                                  user:
                                    description: User is a SELinux user label that applies to the container.
                                    type: string
                                type: object
                              seccompProfile:
                                description: >-
                                  The seccomp options to use by this container. If seccomp options are provided
                                  at both the pod & container level, the container options override the pod options.
                                  Note that this field cannot be set when spec.os.name is windows.
                                properties:
                                  localhostProfile:
                                    description: >-
                                      localhostProfile indicates a profile defined in a file on the node should be
                                      used. The profile must be preconfigured on the node to work. Must be a descending
                                      path, relative to the kubelet's configured seccomp profile location. Must be set
                                      if type is "Localhost". Must NOT be set for any other type.
                                    type: string
                                  type:
                                    description: "type indicates which kind of seccomp profile will be applied. Valid options are:"
                                    type: string
                                required:
                                - type
                                type: object
                              windowsOptions:
                                description: >-
                                  The Windows specific settings applied to all containers. If unspecified, the
                                  options from the PodSecurityContext will be used. If set in both SecurityContext
                                  and PodSecurityContext, the value specified in SecurityContext takes precedence.
                                  Note that this field cannot be set when spec.os.name is linux.
                                properties:
                                  gmsaCredentialSpec:
                                    description: >-
                                      GMSACredentialSpec is where the GMSA admission webhook
                                      (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                                      by the GMSACredentialSpecName field.
                                    type: string
                                  gmsaCredentialSpecName:
                                    description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                                    type: string
                                  hostProcess:
                                    description: >-
                                      HostProcess determines if a container should be run as a 'Host Process'
                                      container. All of a Pod's containers must have the same effective HostProcess value (it
                                      is not allowed to have a mix of HostProcess containers and non-HostProcess
                                      containers). In addition, if HostProcess is true then HostNetwork must also be set to
                                      true.
                                    type: boolean
                                  runAsUserName:
                                    description: >-
                                      The UserName in Windows to run the entrypoint of the container process.
                                      Defaults to the user specified in image metadata if unspecified. May also be set in
                                      PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                                      specified in SecurityContext takes precedence.
                                    type: string
                                type: object
                            type: object
                        type: object
                      imagePullSecrets:
                        description: Secrets in the proxies' namespace that hold registry credentials.
                        items:
                          description: >-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
                          properties:
                            name:
                              default: ""
                              description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                      labels:
                        additionalProperties:
                          type: string
                        description: >-
                          Labels to add to each Pod. They become part of the StatefulSet's selector,
                          which cannot change, so set them when you create the Recorder.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have to run the Pods.
                        type: object
                      securityContext:
                        description: Security settings for the whole Pod.
                        properties:
                          appArmorProfile:
                            description: >-
                              appArmorProfile is the AppArmor options to use by the containers in this pod.
                              Note that this field cannot be set when spec.os.name is windows.
                            properties:
                              localhostProfile:
                                description: >-
                                  localhostProfile indicates a profile loaded on the node that should be used.
                                  The profile must be preconfigured on the node to work. Must match the loaded name
                                  of the profile. Must be set if and only if type is "Localhost".
                                type: string
                              type:
                                description: "type indicates which kind of AppArmor profile will be applied. Valid options are:   Localhost - a profile pre-loaded on the node.   RuntimeDefault - the container runtime's default profile.   Unconfined - no AppArmor enforcement."
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            description: "A special supplemental group that applies to all containers in a pod. Some volume types allow the Kubelet to change the ownership of that volume to be owned by the pod:"
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            description: "fsGroupChangePolicy defines behavior of changing ownership and permission of the volume before being exposed inside Pod. This field will only apply to volume types which support fsGroup based ownership(and permissions). It will have no effect on ephemeral volume types such as: secret, configmaps and emptydir. Valid values are \"OnRootMismatch\" and \"Always\". If not specified, \"Always\" is used. Note that this field cannot be set when spec.os.name is windows."
                            type: string
                          runAsGroup:
                            description: >-
                              The GID to run the entrypoint of the container process. Uses runtime default if
                              unset. May also be set in SecurityContext.  If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence for
                              that container. Note that this field cannot be set when spec.os.name is windows.
                            format: int64
                            type: integer
                          runAsNonRoot:
                            description: >-
                              Indicates that the container must run as a non-root user. If true, the Kubelet
                              will validate the image at runtime to ensure that it does not run as UID 0 (root)
                              and fail to start the container if it does. If unset or false, no such
                              validation will be performed. May also be set in SecurityContext.  If set in both
                              SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                              precedence.
                            type: boolean
                          runAsUser:
                            description: >-
                              The UID to run the entrypoint of the container process. Defaults to user
                              specified in image metadata if unspecified. May also be set in SecurityContext.  If set
                              in both SecurityContext and PodSecurityContext, the value specified in
                              SecurityContext takes precedence for that container. Note that this field cannot be set
                              when spec.os.name is windows.
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            description: >-
                              seLinuxChangePolicy defines how the container's SELinux label is applied to all
                              volumes used by the Pod. It has no effect on nodes that do not support SELinux
                              or to volumes does not support SELinux. Valid values are "MountOption" and
                              "Recursive".
                            type: string
                          seLinuxOptions:
                            description: >-
                              The SELinux context to be applied to all containers. If unspecified, the
                              container runtime will allocate a random SELinux context for each container.  May also
                              be set in SecurityContext.  If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence for that container.
                              Note that this field cannot be set when spec.os.name is windows.
                            properties:
                              level:
                                description: Level is SELinux level label that applies to the container.
                                type: string
                              role:
                                description: Role is a SELinux role label that applies to the container.
                                type: string
                              type:
                                description: Type is a SELinux type label that applies to the container.
                                type: string
                              user:
                                description: User is a SELinux user label that applies to the container.
                                type: string
                            type: object
                          seccompProfile:
                            description: >-
                              The seccomp options to use by the containers in this pod. Note that this field
                              cannot be set when spec.os.name is windows.
                            properties:
                              localhostProfile:
                                description: >-
                                  localhostProfile indicates a profile defined in a file on the node should be
                                  used. The profile must be preconfigured on the node to work. Must be a descending
                                  path, relative to the kubelet's configured seccomp profile location. Must be set
                                  if type is "Localhost". Must NOT be set for any other type.
                                type: string
                              type:
                                description: "type indicates which kind of seccomp profile will be applied. Valid options are:"
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            description: >-
                              A list of groups applied to the first process run in each container, in
                              addition to the container's primary GID and fsGroup (if specified).  If the
                              SupplementalGroupsPolicy feature is enabled, the supplementalGroupsPolicy field determines
                              whether these are in addition to or instead of any group memberships defined in the
                              container image. If unspecified, no additional groups are added, though group
                              memberships defined in the container image may still be used, depending on the
                              supplementalGroupsPolicy field. Note that this field cannot be set when spec.os.name
                              is windows.
                            items:
                              format: int64
                              type: integer
                            type: array
                            x-kubernetes-list-type: atomic
                          supplementalGroupsPolicy:
                            description: >-
                              Defines how supplemental groups of the first container processes are
                              calculated. Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                              (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be
                              enabled and the container runtime must implement support for this feature. Note that
                              this field cannot be set when spec.os.name is windows.
                            type: string
                          sysctls:
                            description: >-
                              Sysctls hold a list of namespaced sysctls used for the pod. Pods with
                              unsupported sysctls (by the container runtime) might fail to launch. Note that this field
                              cannot be set when spec.os.name is windows.
                            items:
                              description: Sysctl defines a kernel parameter to be set
                              properties:
                                name:
                                  description: Name of a property to set
                                  type: string
                                value:
                                  description: Value of a property to set
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          windowsOptions:
                            description: >-
                              The Windows specific settings applied to all containers. If unspecified, the
                              options within a container's SecurityContext will be used. If set in both
                              SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                              precedence. Note that this field cannot be set when spec.os.name is linux.
                            properties:
                              gmsaCredentialSpec:
                                description: >-
                                  GMSACredentialSpec is where the GMSA admission webhook
                                  (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                                  by the GMSACredentialSpecName field.
                                type: string
                              gmsaCredentialSpecName:
                                description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                                type: string
                              hostProcess:
                                description: >-
                                  HostProcess determines if a container should be run as a 'Host Process'
                                  container. All of a Pod's containers must have the same effective HostProcess value (it
                                  is not allowed to have a mix of HostProcess containers and non-HostProcess
                                  containers). In addition, if HostProcess is true then HostNetwork must also be set to
                                  true.
                                type: boolean
                              runAsUserName:
                                description: >-
                                  The UserName in Windows to run the entrypoint of the container process.
                                  Defaults to the user specified in image metadata if unspecified. May also be set in
                                  PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                                  specified in SecurityContext takes precedence.
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        description: The ServiceAccount that the operator creates for the Pods.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: >-
                              Annotations to add to the account, such as the cloud role that may write to the
                              bucket.
                            type: object
                          name:
                            description: >-
                              Name of the account, which must not belong to anything else. Defaults to the
                              Recorder's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([a-z0-9-.]{0,61}[a-z0-9])?$
                            type: string
                        type: object
                      tolerations:
                        description: The Pods' tolerations, which let them run on tainted nodes.
                        items:
                          description: >-
                            The pod this Toleration is attached to tolerates any taint that matches the
                            triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: >-
                                Effect indicates the taint effect to match. Empty means match all taint
                                effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: >-
                                Key is the taint key that the toleration applies to. Empty means match all
                                taint keys. If the key is empty, operator must be Exists; this combination means to
                                match all values and all keys.
                              type: string
                            operator:
                              description: >-
                                Operator represents a key's relationship to the value. Valid operators are
                                Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                that a pod can tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: >-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                and negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: >-
                                Value is the taint value the toleration matches to. If the operator is Exists,
                                the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                    type: object
                type: object
              storage:
                description: >-
                  Where recordings are kept. By default they go to a 10Gi PersistentVolumeClaim
                  named `data-<name>-0`, which stays when the Recorder is deleted. It needs a
                  default StorageClass, unless you create it first.
                properties:
                  s3:
                    description: Keep recordings in an S3-compatible bucket.
                    properties:
                      bucket:
                        description: Name of the bucket.
                        type: string
                      credentials:
                        description: How to log in to the bucket. Leave it out to use the Pod's cloud identity.
                        properties:
                          secret:
                            description: >-
                              A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and
                              AWS_SECRET_ACCESS_KEY.
                            properties:
                              name:
                                description: Name of the Secret, in the proxies' namespace.
                                type: string
                            type: object
                        type: object
                      endpoint:
                        description: Host of the S3 API, such as `s3.eu-west-1.amazonaws.com`.
                        type: string
                    type: object
                type: object
              tags:
                description: >-
                  ACL tags of the devices. Defaults to `tag:k8s`. The tailnet's policy picks
                  recorders by tag.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: Name of the Tailnet to join, if not the operator's own. Cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: >-
                    devices cannot move to another tailnet; delete this object and create it anew
                    [tailnet-immutable]
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: >-
                several replicas need storage that they share; set storage.s3, or use one
                replica [recorder-replicas-need-s3]
              rule: self.replicas <= 1 || (has(self.storage) && has(self.storage.s3))
          status:
            description: What the operator last saw of the Recorder.
            properties:
              conditions:
                description: >-
                  Ready says whether the Recorder works, and if not, why. RecorderReady says
                  whether it is set up.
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
              devices:
                description: The replicas that have logged in to the tailnet.
                items:
                  properties:
                    hostname:
                      description: The device's name on the tailnet.
                      type: string
                    tailnetIPs:
                      description: The device's tailnet addresses.
                      items:
                        type: string
                      type: array
                    url:
                      description: Where the device serves its web page, if `enableUI` is on.
                      type: string
                  required:
                  - hostname
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - hostname
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tailnets.tailscale.com
spec:
  group: tailscale.com
  names:
    categories:
    - tailscale
    kind: Tailnet
    listKind: TailnetList
    plural: tailnets
    shortNames:
    - tn
    singular: tailnet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type == "TailnetReady")].reason
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A further tailnet that ProxyGroups, Connectors, Recorders and PeerRelays can
          join by naming it in spec.tailnet.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How to reach and log in to the tailnet's API.
            properties:
              credentials:
                description: The operator's credentials for this tailnet.
                properties:
                  secretName:
                    description: >-
                      A Secret in the operator's namespace that holds `client_id`, and either
                      `client_secret` for OAuth or `audience` for workload identity.
                    type: string
                required:
                - secretName
                type: object
              loginUrl:
                description: >-
                  URL of the control server. Defaults to `https://controlplane.tailscale.com`,
                  whatever the chart's `loginServer` is.
                type: string
            required:
            - credentials
            type: object
          status:
            description: Whether the tailnet can be used.
            properties:
              conditions:
                description: >-
                  TailnetReady is true when the credentials can list the tailnet's devices and
                  auth keys. TailnetInUse appears while a deletion waits for objects that still use
                  the Tailnet.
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
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
