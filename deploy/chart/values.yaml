# Values of the official tailscale-operator chart keep their names and meaning. NOTES names any key that is ignored.

# full: webhook, status aggregator and reconciler.
# webhook-only: admission checks beside the official operator, with no Tailscale credentials.
profile: full

replicas: 2

oauth:
  # With clientSecret, the chart creates the Secret operator-oauth. Leave both empty to create it yourself.
  clientId: ""
  clientSecret: ""
  # With clientId, selects workload identity federation in place of a secret.
  audience: ""
# Any volume source that holds the files client_id and client_secret. Wins over oauth.
oauthSecretVolume: {}
# The control server, if it is not Tailscale's own.
loginServer: ""

# Only name the Secrets <name>-oauth and <name> (the official operator's state), as in the official chart.
nameOverride: ""
fullnameOverride: ""

# The CRDs stay when the release is uninstalled. The webhook-only profile installs only that of TenantPolicy.
installCRDs: true

serviceAccount:
  # The subject of workload identity tokens. Use "operator" to keep a trust rule made for the official operator.
  name: tailkeeper

# For the operator's Pods and every Pod that it makes. Each Secret must be in the namespace of those Pods.
imagePullSecrets: []

operatorConfig:
  # Where the operator runs and keeps its keys and credentials. Proxies stay in the release's namespace.
  # Defaults to that one, or with proxyConfig.hardened to <that one>-operator.
  namespace: ""
  image:
    # No image is published: build one with deploy/image.sh or deploy/Dockerfile, push it, and name it here.
    repository: tailkeeper
    # Defaults to the chart's appVersion.
    tag: ""
    # Wins over tag.
    digest: ""
    pullPolicy: IfNotPresent
  # The name of the device that apiServerProxyConfig.mode runs.
  hostname: tailscale-operator
  # The operator's own tags. That device gets them, and no Ingress, Service or Gateway may ask for them.
  defaultTags: [tag:k8s-operator]
  # info, debug or dev.
  logging: info
  # text or json.
  logFormat: text
  # Serves /healthz, /readyz and /metrics.
  healthPort: 8081
  # For clusters whose API server cannot reach Pod addresses. Needs another webhook.port.
  hostNetwork: false
  # How long a stopping replica goes on admitting while the Service forgets it.
  drainSeconds: 5
  # Serve LoadBalancer Services that name no class.
  defaultLoadBalancer: false
  sharedACMEAccountKey: false
  # How often each tailnet is read, to see whether the proxies are reachable. 0 turns that off.
  tailnetPollSeconds: 30
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # Empty spreads replicas over nodes and zones where it can.
  topologySpreadConstraints: []
  priorityClassName: ""
  annotations: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # A ConfigMap of PEM certificates to trust beside the image's, for a login server or proxy with a private CA.
  extraCAConfigMap: ""
  # Carries the calls to the Tailscale API. The operator reaches the API server and its proxies directly.
  httpProxy:
    # Such as http://proxy.example.com:3128.
    url: ""
    # Domains, addresses and ranges to reach directly.
    noProxy: []
  # An entry replaces the chart's variable of the same name.
  extraEnv: []

ingressClass:
  name: tailscale
  enabled: true

# It is made only where the Gateway API's CRDs exist, and no one else has made a class of this name.
gatewayClass:
  name: tailscale
  enabled: true

proxyConfig:
  image:
    repository: tailscale/tailscale
    # Defaults to the Tailscale version in Chart.yaml. Proxies that were taken over keep their image.
    tag: ""
    digest: ""
  # A whole image reference. Empty means tailscale/k8s-proxy of that default version.
  kubeAPIServerImage: ""
  # Likewise. Empty leaves a Recorder the image that it runs, and gives a new one tailscale/tsrecorder of that version.
  recorderImage: ""
  # Comma-separated.
  defaultTags: tag:k8s
  # auto, iptables or nftables.
  firewallMode: auto
  defaultProxyClass: ""
  priorityClassName: ""
  # A PodDisruptionBudget for each ProxyGroup and Connector with two or more replicas.
  disruptionBudgets: true
  # Connect once to each target through a new Pod of an egress group, before that Pod gets traffic.
  egressWarmUp: true
  # Run the operator in a namespace of its own; see operatorConfig.namespace.
  hardened: false
  # NetworkPolicies that let only a Service's own namespace use its egress route. A TenantPolicy implies them for the
  # namespaces that it selects.
  egressNetworkPolicies: false

apiServerProxyConfig:
  # "true" creates the account and impersonation rights that a kube-apiserver ProxyGroup needs in auth mode.
  allowImpersonation: "false"
  # An API server proxy under operatorConfig.hostname. "true" impersonates the tailnet's users, "noauth" does not.
  mode: "false"

webhook:
  # Private GKE clusters let the API server reach 10250 with no firewall rule. On EKS Fargate it is the kubelet's.
  port: 10250
  # enforce, or warn to turn every denial into a warning.
  mode: enforce
  # Rule ids to switch off.
  disabledRules: []
  # Ignore admits while the webhook is down. Fail refuses changes to Tailscale objects until it is back.
  # Empty means Ignore, but Fail for Ingresses and Services where the webhook-only profile enforces.
  failurePolicy: ""
  timeoutSeconds: 3
  # Limits the namespaces whose Ingresses, Services, Gateways and routes are checked.
  namespaceSelector: {}
  # Every Gateway API route in the cluster comes to the webhook, other controllers' too. Full profile only.
  checkRoutes: true
  # For both webhook configurations, such as cert-manager.io/inject-ca-from.
  annotations: {}
  tls:
    # A kubernetes.io/tls Secret to serve. Empty lets tailkeeper run its own CA.
    secretName: ""
    # The PEM of that certificate's CA, unless something else injects it.
    caBundle: ""

# For tailkeeper's own Pods, when there are two or more.
podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Peers that may reach each port. Empty allows any, as the API server's address differs from cluster to cluster.
  webhookFrom: []
  metricsFrom: []
  # Egress rules. Empty leaves egress open.
  egress: []

# Lets the built-in view, edit and admin roles read Tailscale resources. Full profile only.
viewRole:
  enabled: true

# Both need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out, such as TailkeeperReconcileSlow.
  disabledAlerts: []

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  # What the sidecar selects. Set a label to null to drop it.
  labels:
    grafana_dashboard: "1"
  annotations: {}
