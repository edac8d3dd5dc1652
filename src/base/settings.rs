//! The operator-wide settings that plans and reports depend on.

use tailkeeper_engine::Kind;

#[derive(Clone, Debug, derive_more::Deref)]
pub struct Settings {
    /// The settings that rules depend on too.
    #[deref]
    pub rules: tailkeeper_rules::Settings,
    /// Where the operator runs, and keeps its keys and credentials. `namespace` is that of the proxies.
    pub own_namespace: String,
    pub service_account: String,
    /// The base URL of the operator's own tailnet, for API calls and for proxies.
    pub login_url: String,
    pub proxy_image: String,
    /// Whether its tag is only the chart's default.
    pub proxy_image_is_default: bool,
    pub k8s_proxy_image: String,
    pub recorder_image: Option<String>,
    pub firewall_mode: Option<String>,
    pub priority_class: Option<String>,
    pub shared_acme_account: bool,
    pub disruption_budgets: bool,
    pub egress_network_policies: bool,
    /// Whether a new egress Pod connects to each target before it gets traffic.
    pub egress_warm_up: bool,
    /// How often each tailnet's devices are listed, if at all.
    pub tailnet_poll: Option<std::time::Duration>,
    /// How long an object waits for the rest of a backup.
    pub restore_wait: std::time::Duration,
    /// Whether API server proxies log at debug level.
    pub debug_proxies: bool,
    /// The official operator's state Secret, which holds the ID that owns its Tailscale Services.
    pub operator_secret: String,
    pub api_proxy: Option<ApiProxySettings>,
    pub cluster_domain: String,
    /// An HTTP proxy that stands in for cluster DNS and kube-proxy when we run outside the cluster.
    pub probe_proxy: Option<url::Url>,
    pub mode: Mode,
    /// Whether this is a command, which reads the cluster with its user's rights and not the operator's.
    pub is_command: bool,
}

/// What this process can know of the reconciler's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The reconciler runs here, so its outcomes and probes will arrive.
    Reconciling,
    /// Status is written here, from the cluster alone.
    StatusOnly,
    /// Another process writes status; what it last wrote is our only news of failures.
    ReadOnly,
}

impl Settings {
    /// Whether the operator runs in another namespace than the proxies.
    pub fn has_own_namespace(&self) -> bool {
        self.own_namespace != self.namespace
    }

    /// Where the objects of this kind are that we make.
    pub fn namespace_of(&self, kind: Kind) -> &str {
        if kind.alias.is_some() { &self.own_namespace } else { &self.namespace }
    }

    /// The given tags, or the operator-wide ones if there are none.
    pub fn tags_or_default(&self, tags: &[impl AsRef<str>]) -> Vec<String> {
        match tags {
            [] => self.default_tags.clone(),
            _ => tags.iter().map(|tag| tag.as_ref().to_owned()).collect(),
        }
    }
}

/// For the API server proxy on the operator's own device.
#[derive(Clone, Debug)]
pub struct ApiProxySettings {
    pub mode: tailkeeper_api::KubeApiServerMode,
    pub hostname: String,
    /// For a new device. One that exists keeps its own.
    pub tags: Vec<String>,
}
