# Every value of the chart. Those of the official tailscale-operator chart keep their names, so its values file carries
# over. An unknown key is ignored, and named in the release's notes and in a comment of `helm template`; under webhook,
# viewRole and operatorConfig.httpProxy it is an error.
#
# Platforms. This comes from their documents and Tailscale's; tailkeeper has run on none of them.
#   EKS on Fargate   Set webhook.port to 9443. Fargate runs no privileged Pod, so only userspace proxies work.
#   GKE Autopilot    It runs no privileged Pod either, so only userspace proxies work.
#   AKS              Nothing to set: the chart tells AKS not to rewrite the webhooks' selectors.
#   OpenShift        Grant the privileged SecurityContextConstraints to the proxies' ServiceAccounts.
#   Cilium           Where it replaces kube-proxy, set its socketLB.hostNamespaceOnly=true, or what a proxy forwards does
#                    not reach a Service's cluster IP.

# full: webhook, status aggregator and reconciler.
# webhook-only: admission checks beside the official operator, with no Tailscale credentials. Install it in that
# operator's namespace, and repeat its ingressClass.name, loginServer and proxyConfig. It leaves all of that release's
# objects alone. It may read no Secret but its own CA's, so it skips the rules about Secrets, and the audit log shows one
# refused list of Secrets at each start.
profile: full

# The number of operator Pods. All of them serve the webhook, and one at a time reconciles.
replicas: 2

oauth:
  # The Tailscale OAuth client. If you set both, the chart creates the Secret operator-oauth, and Helm also keeps them
  # in its record of the release, in the release's namespace. Leave both empty to create that Secret yourself, with the
  # keys client_id and client_secret.
  clientId: ""
  clientSecret: ""
  # With clientId, selects workload identity federation in place of a secret. In Tailscale, trust the subject
  # system:serviceaccount:<the operator's namespace>:<serviceAccount.name>.
  audience: ""
# Any volume source that holds the files client_id and client_secret, such as a CSI secret store. Wins over oauth.
oauthSecretVolume: {}
# The control server, if it is not Tailscale's own.
loginServer: ""

# As in the official chart, these change only the names of two Secrets: operator-oauth becomes <name>-oauth, and
# operator (the official operator's state) becomes <name>. Official charts up to v1.102 ignore them, and so does this
# one if Helm finds a Secret named operator and none named <name>.
nameOverride: ""
fullnameOverride: ""

# The CRDs stay when the release is uninstalled. The webhook-only profile installs only that of TenantPolicy.
installCRDs: true

serviceAccount:
  # The operator's ServiceAccount, which is the subject of its workload identity tokens. Use "operator" to keep a trust
  # rule made for the official operator.
  name: tailkeeper

# For the operator's Pods and every Pod that it makes. Each Secret must be in the namespace of those Pods.
# A change restarts no proxy, so delete a Pod that is already failing to pull. A Pod that lists pull secrets of its own
# needs `tailkeeper refresh`. A name that you remove stays on the proxies' ServiceAccounts.
imagePullSecrets: []

operatorConfig:
  # The namespace where the operator runs and keeps its keys and credentials. Proxies stay in the release's namespace.
  # Defaults to the release's namespace, or with proxyConfig.hardened to <release namespace>-operator.
  namespace: ""
  image:
    # deploy/release.sh writes its registry here. A repository named k8s-operator is taken for the official operator's and
    # ignored, and so is a tag that is a Tailscale version.
    repository: tailkeeper
    # Defaults to the chart's appVersion, and in a released chart to the digest of that release's image.
    tag: ""
    # Wins over tag.
    digest: ""
    pullPolicy: IfNotPresent
  # The tailnet hostname of the API server proxy that apiServerProxyConfig.mode turns on.
  hostname: tailscale-operator
  # The operator's own tags. That API server proxy gets them, and no Ingress, Service or Gateway may ask for them.
  defaultTags: [tag:k8s-operator]
  # info, debug or dev.
  logging: info
  # text or json.
  logFormat: text
  # Serves /healthz, /readyz, /metrics and /queues.
  healthPort: 8081
  # For clusters whose API server cannot reach Pod addresses. Change webhook.port too, as the kubelet uses 10250.
  hostNetwork: false
  # How long a stopping Pod keeps answering webhook calls, so that its Service has time to stop sending them.
  drainSeconds: 5
  # Put a LoadBalancer Service on the tailnet even if it has no loadBalancerClass.
  defaultLoadBalancer: false
  # Let ingress ProxyGroups share one Let's Encrypt account for each tailnet. Needs proxies of v1.104 or later.
  sharedACMEAccountKey: false
  # How often the operator asks the Tailscale API about the proxies' devices, routes and egress targets. 0 is never.
  tailnetPollSeconds: 30
  # Your values merge into these defaults, as they do into podSecurityContext and securityContext.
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
  # It must be in the operator's namespace. Restart the operator after you change it.
  extraCAConfigMap: ""
  # Carries the calls to the Tailscale API. The operator reaches the API server and its proxies directly.
  httpProxy:
    # Such as http://proxy.example.com:3128. If it holds a password, set HTTPS_PROXY from a Secret in extraEnv instead.
    url: ""
    # Domains, addresses and ranges to reach directly.
    noProxy: []
  # An entry replaces the chart's variable of the same name.
  extraEnv: []

# The operator serves Ingresses whose ingressClassName is this name. With enabled, the chart creates the IngressClass.
ingressClass:
  name: tailscale
  enabled: true

# The chart creates this GatewayClass only if the Gateway API's CRDs are installed and the name is free.
gatewayClass:
  name: tailscale
  enabled: true

proxyConfig:
  image:
    repository: tailscale/tailscale
    # Defaults to the Tailscale version in Chart.yaml. A new default restarts no proxy, and proxies taken over from the
    # official operator keep their image. Setting a tag or digest here restarts the proxies with that image.
    tag: ""
    digest: ""
  # The image of API server proxies, with its tag. Empty means tailscale/k8s-proxy at the default Tailscale version.
  kubeAPIServerImage: ""
  # The image of Recorders, with its tag. If empty, an existing Recorder keeps its image, and a new one gets
  # tailscale/tsrecorder at the default Tailscale version.
  recorderImage: ""
  # The tags of proxies and Tailscale Services that set none, separated by commas. In the tailnet's policy, tagOwners
  # must list the operator's tag as their owner. A change retags the running devices.
  defaultTags: tag:k8s
  # auto, iptables or nftables.
  firewallMode: auto
  # The ProxyClass of ProxyGroups, Ingresses and Services that name none. Connectors and PeerRelays do not get it.
  defaultProxyClass: ""
  # The PriorityClass of standalone proxies and Connectors, unless their ProxyClass sets statefulSet.pod.
  priorityClassName: ""
  # A PodDisruptionBudget for each ProxyGroup and Connector with two or more replicas.
  disruptionBudgets: true
  # Connect once to each target through a new Pod of an egress group, before that Pod gets traffic.
  egressWarmUp: true
  # By default, anyone who may create Pods or read Secrets in the proxies' namespace can get the operator's credentials.
  # This moves the operator, with its credentials and keys, to <release namespace>-operator or operatorConfig.namespace.
  # To switch:
  #   1. Create that namespace, and in it the Secret operator-oauth, the Secrets of Tailnets, the pull secrets,
  #      extraCAConfigMap and webhook.tls.secretName. A certificate or a workload identity rule must name that namespace.
  #   2. Upgrade with this set, and with oauth.clientId and oauth.clientSecret empty. No proxy restarts.
  #   3. Delete the old operator-oauth. If you ever set oauth.clientSecret, Helm's records still hold it: rotate the client.
  #   4. Without Helm, delete the old Deployment, Service, ServiceAccount and PodDisruptionBudget named tailkeeper.
  # Commands still take the proxies' namespace with -n, and must be able to read Secrets in both. To switch back, put the
  # credentials in the release's namespace, upgrade, and delete the other namespace.
  hardened: false
  # NetworkPolicies that let only a Service's own namespace use its egress route. A TenantPolicy implies them for the
  # namespaces that it selects.
  egressNetworkPolicies: false

apiServerProxyConfig:
  # "true" creates the ServiceAccount and impersonation rights that a kube-apiserver ProxyGroup needs in auth mode.
  allowImpersonation: "false"
  # Puts the Kubernetes API on the tailnet as operatorConfig.hostname, with no ProxyGroup. "true" impersonates the
  # caller's tailnet identity, "noauth" passes requests on as they are, and "false" is off. The proxy runs in a Pod of
  # its own. After `helm uninstall`, delete its two devices in the admin console.
  mode: "false"

webhook:
  # Private GKE clusters let the API server reach 10250 with no firewall rule. On EKS Fargate it is the kubelet's.
  port: 10250
  # enforce, or warn to turn every denial into a warning.
  mode: enforce
  # The ids of rules to switch off, such as replicas-limit. docs/rules.md lists them.
  disabledRules: []
  # What the API server does while the webhook is down: Ignore admits changes to Tailscale objects, and Fail refuses
  # them. Empty means Ignore, except that Ingresses and Services get Fail with profile webhook-only and mode enforce.
  failurePolicy: ""
  timeoutSeconds: 3
  # Limits the namespaces whose Ingresses, Services, Gateways and routes are checked.
  namespaceSelector: {}
  # Check Gateway API routes. The API server then sends every route to the webhook, those of other controllers too. Full
  # profile only.
  checkRoutes: true
  # For both webhook configurations, such as cert-manager.io/inject-ca-from.
  annotations: {}
  tls:
    # A kubernetes.io/tls Secret to serve, for tailkeeper.<the operator's namespace>.svc. A renewal needs no restart.
    # Empty lets tailkeeper run its own CA.
    secretName: ""
    # The PEM of that certificate's CA, unless something else injects it.
    caBundle: ""

# For tailkeeper's own Pods, when there are two or more.
podDisruptionBudget:
  enabled: true

# A NetworkPolicy for the operator's own Pods.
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

# serviceMonitor and prometheusRule need the Prometheus Operator's CRDs.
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
