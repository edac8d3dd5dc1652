//! The flags and variables that shape what the operator makes. The variables are the official operator's.

use std::time::Duration;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use tailkeeper_api::KubeApiServerMode;
use tailkeeper_api::images::{DEFAULT_K8S_PROXY_IMAGE, DEFAULT_PROXY_IMAGE};
use tailkeeper_check::{exactly_true, tag};
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::api::DEFAULT_BASE_URL;

use super::logging::Level;
use crate::base::{ApiProxySettings, Mode, Settings};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone, Copy, clap::ValueEnum)]
enum ApiProxyMode {
    False,
    True,
    Noauth,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Operator settings")]
pub struct SettingsArgs {
    /// The namespace of the proxies, and as a rule of the operator [default: the Pod's, else tailscale]
    #[arg(long, short, env = "OPERATOR_NAMESPACE", value_name = "NS", value_parser = parse_namespace)]
    namespace: Option<String>,
    /// Where the operator runs and keeps its keys and credentials [default: --namespace]
    #[arg(long, env = "TAILKEEPER_OWN_NAMESPACE", value_name = "NS", value_parser = parse_namespace)]
    own_namespace: Option<String>,
    /// The operator's ServiceAccount, whose tokens log in to Tailnets that use workload identity
    #[arg(long, env = "OPERATOR_SERVICE_ACCOUNT_NAME", value_name = "NAME", default_value = "tailkeeper")]
    service_account: String,
    /// The control server and API of the operator's own tailnet
    #[arg(long, env = "OPERATOR_LOGIN_SERVER", value_name = "URL", default_value = DEFAULT_BASE_URL)]
    login_server: String,
    /// The IngressClass of the Ingresses to serve
    #[arg(long, env = "OPERATOR_INGRESS_CLASS_NAME", value_name = "NAME", default_value = "tailscale")]
    ingress_class: String,
    /// Serve LoadBalancer Services that have no loadBalancerClass
    #[arg(long, env = "OPERATOR_DEFAULT_LOAD_BALANCER", value_name = "BOOL", value_parser = exactly_true,
          action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    default_load_balancer: bool,
    /// Let ingress ProxyGroups share one ACME account per tailnet, unless they opt out
    #[arg(long, env = "OPERATOR_SHARED_ACME_ACCOUNT_KEY", value_name = "BOOL", value_parser = exactly_true,
          action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    shared_acme_account_key: bool,
    /// The official operator's state Secret, read for the ID that owns its Tailscale Services
    #[arg(long, env = "OPERATOR_SECRET", value_name = "NAME", default_value = "operator")]
    operator_secret: String,
    /// Serve the Kubernetes API on the operator's device: `true` impersonates callers, `noauth` passes requests on
    #[arg(long, env = "APISERVER_PROXY", value_name = "MODE", default_value = "false")]
    api_server_proxy: ApiProxyMode,
    /// An older spelling of --api-server-proxy=true
    #[arg(long, env = "AUTH_PROXY", hide = true, value_parser = BoolishValueParser::new(), action = ArgAction::Set)]
    auth_proxy: Option<bool>,
    /// The hostname of the operator's device, which exists only with --api-server-proxy
    #[arg(long, env = "OPERATOR_HOSTNAME", value_name = "NAME", default_value = "tailscale-operator")]
    hostname: String,
    /// The operator's own tags, which no Ingress, Service or Gateway may ask for. A new operator device gets them
    #[arg(long, env = "OPERATOR_INITIAL_TAGS", value_name = "TAG,...", value_delimiter = ',', value_parser = tag,
          default_value = "tag:k8s-operator")]
    initial_tags: Vec<String>,
    /// The image of proxies
    #[arg(long, env = "PROXY_IMAGE", value_name = "IMAGE", default_value = DEFAULT_PROXY_IMAGE)]
    proxy_image: String,
    /// Do not restart proxies for a new tag in --proxy-image; each gets it with the next change to its Pods
    #[arg(long, env = "TAILKEEPER_PROXY_IMAGE_IS_DEFAULT", value_name = "BOOL", value_parser = BoolishValueParser::new(),
          action = ArgAction::Set, default_value = "false")]
    proxy_image_is_default: bool,
    /// The image of API server proxies
    #[arg(long, env = "K8S_PROXY_IMAGE", value_name = "IMAGE", default_value = DEFAULT_K8S_PROXY_IMAGE)]
    k8s_proxy_image: String,
    /// The image of Recorders that name none [default: the one they run, else tailscale/tsrecorder of the default release]
    #[arg(long, env = "TAILKEEPER_RECORDER_IMAGE", value_name = "IMAGE")]
    recorder_image: Option<String>,
    /// The tags of devices whose resource names none
    #[arg(long, env = "PROXY_TAGS", value_name = "TAG,...", value_delimiter = ',', value_parser = tag, default_value = "tag:k8s")]
    proxy_tags: Vec<String>,
    /// The firewall that proxies use
    #[arg(long, env = "PROXY_FIREWALL_MODE", value_name = "MODE", value_parser = ["auto", "iptables", "nftables"])]
    proxy_firewall_mode: Option<String>,
    /// The ProxyClass of ProxyGroups, Ingresses and Services that name none
    #[arg(long, env = "PROXY_DEFAULT_CLASS", value_name = "NAME")]
    default_proxy_class: Option<String>,
    /// The PriorityClass of standalone proxies and Connectors
    #[arg(long, env = "PROXY_PRIORITY_CLASS_NAME", value_name = "NAME")]
    proxy_priority_class: Option<String>,
    /// Create a PodDisruptionBudget for each ProxyGroup and Connector with two or more replicas
    #[arg(long, env = "TAILKEEPER_DISRUPTION_BUDGETS", value_name = "BOOL", value_parser = BoolishValueParser::new(),
          action = ArgAction::Set, default_value = "true")]
    disruption_budgets: bool,
    /// The operator has a namespace of its own: --own-namespace, else its Pod's, else <namespace>-operator
    #[arg(long, env = "TAILKEEPER_HARDENED", value_name = "BOOL", value_parser = BoolishValueParser::new(),
          action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    pub hardened: bool,
    /// Create NetworkPolicies that let only a Service's own namespace use its egress route
    #[arg(long, env = "TAILKEEPER_EGRESS_NETWORK_POLICIES", value_name = "BOOL", value_parser = BoolishValueParser::new(),
          action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    egress_network_policies: bool,
    /// Connect once to each target through a new Pod of an egress ProxyGroup, before that Pod gets traffic
    #[arg(long, env = "TAILKEEPER_EGRESS_WARM_UP", value_name = "BOOL", value_parser = BoolishValueParser::new(),
          action = ArgAction::Set, default_value = "true")]
    egress_warm_up: bool,
    /// About how often to check the proxies' devices, routes and egress targets on each tailnet; 0 is never
    #[arg(long, env = "TAILKEEPER_TAILNET_POLL_SECONDS", value_name = "SECONDS", default_value = "30")]
    tailnet_poll_seconds: u32,
    /// How long a restored object waits for its Secrets, before it gets new devices
    #[arg(long, env = "TAILKEEPER_RESTORE_WAIT_SECONDS", value_name = "SECONDS", default_value = "120")]
    restore_wait_seconds: u32,
    /// Rules to switch off, by id
    #[arg(long, alias = "disable-rule", env = "TAILKEEPER_DISABLE_RULES", value_name = "ID,...", value_delimiter = ',',
          value_parser = |id: &str| id.trim().parse::<RuleId>())]
    disable_rules: Vec<RuleId>,
    /// The cluster's DNS domain [default: from /etc/resolv.conf, else cluster.local]
    #[arg(long, env = "TAILKEEPER_CLUSTER_DOMAIN", value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// An HTTP proxy into the cluster network, for egress health probes when running outside it
    #[arg(long, env = "TAILKEEPER_PROBE_PROXY", value_name = "URL")]
    probe_proxy: Option<url::Url>,
    /// How much the operator and its API server proxies log
    #[arg(long, env = "OPERATOR_LOGGING", value_name = "LEVEL", default_value = "info")]
    pub logging: Level,
}

impl SettingsArgs {
    /// Fills in the defaults that depend on other flags, or on the Pod that this runs in.
    pub fn into_settings(self, mode: Mode) -> Settings {
        let namespace = self.proxy_namespace();
        Settings {
            api_proxy: self.api_proxy(),
            own_namespace: self.operator_namespace(&namespace),
            tailnet_poll: self.tailnet_poll_interval(),
            proxy_image_is_default: self.proxy_image_is_default,
            cluster_domain: self.cluster_domain.unwrap_or_else(|| detect_cluster_domain(&namespace)),
            egress_network_policies: self.egress_network_policies,
            rules: tailkeeper_rules::Settings {
                namespace,
                ingress_class: self.ingress_class,
                default_load_balancer: self.default_load_balancer,
                default_proxy_class: self.default_proxy_class.filter(|class| !class.is_empty()),
                proxy_image: self.proxy_image.clone(),
                default_tags: self.proxy_tags,
                operator_tags: self.initial_tags,
                disabled: self.disable_rules.into_iter().collect(),
            },
            service_account: self.service_account,
            login_url: self.login_server.trim_end_matches('/').into(),
            proxy_image: self.proxy_image,
            k8s_proxy_image: self.k8s_proxy_image,
            recorder_image: self.recorder_image,
            firewall_mode: self.proxy_firewall_mode,
            priority_class: self.proxy_priority_class,
            shared_acme_account: self.shared_acme_account_key,
            disruption_budgets: self.disruption_budgets,
            egress_warm_up: self.egress_warm_up,
            restore_wait: Duration::from_secs(self.restore_wait_seconds.into()),
            debug_proxies: self.logging == Level::Debug,
            operator_secret: self.operator_secret,
            probe_proxy: self.probe_proxy,
            is_command: false,
            mode,
        }
    }

    fn proxy_namespace(&self) -> String {
        self.namespace.clone().or_else(pod_namespace).unwrap_or_else(|| "tailscale".into())
    }

    fn operator_namespace(&self, proxy_namespace: &str) -> String {
        if let Some(named) = &self.own_namespace {
            return named.clone();
        }
        if !self.hardened {
            return proxy_namespace.to_owned();
        }
        // Cut so that, with the suffix, it fits the 63 characters of a namespace's name.
        pod_namespace().unwrap_or_else(|| format!("{proxy_namespace:.54}-operator"))
    }

    fn api_proxy(&self) -> Option<ApiProxySettings> {
        let mode = match self.api_server_proxy {
            ApiProxyMode::True => KubeApiServerMode::Auth,
            ApiProxyMode::Noauth => KubeApiServerMode::NoAuth,
            ApiProxyMode::False if self.auth_proxy == Some(true) => KubeApiServerMode::Auth,
            ApiProxyMode::False => return None,
        };
        Some(ApiProxySettings { mode, hostname: self.hostname.clone(), tags: self.initial_tags.clone() })
    }

    fn tailnet_poll_interval(&self) -> Option<Duration> {
        match self.tailnet_poll_seconds {
            0 => None,
            seconds => Some(Duration::from_secs(seconds.into())),
        }
    }
}

/// Checks the value of a flag that names a namespace.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = text.parse::<tailkeeper_api::Hostname>().is_ok() && text == text.to_lowercase();
    if !is_valid {
        return Err("a namespace is up to 63 lower-case letters, digits and inner dashes");
    }
    Ok(text.into())
}

/// The namespace of the Pod that this runs in, if it runs in one.
fn pod_namespace() -> Option<String> {
    let contents = std::fs::read_to_string(NAMESPACE_FILE).ok()?;
    Some(contents.trim().to_owned())
}

fn detect_cluster_domain(namespace: &str) -> String {
    let resolv_conf = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    cluster_domain(&resolv_conf, namespace).unwrap_or_else(|| "cluster.local".into())
}

/// A Pod's search path begins `<namespace>.svc.<domain> svc.<domain> <domain>`.
fn cluster_domain(resolv_conf: &str, namespace: &str) -> Option<String> {
    let last_search_line = resolv_conf.lines().rev().find_map(|line| line.strip_prefix("search"))?;
    let mut entries = last_search_line.split_whitespace().map(|entry| entry.trim_end_matches('.'));
    let namespace_domain = entries.next()?;
    let service_domain = entries.next()?;
    let domain = entries.next()?;

    let is_pod_search_path = namespace_domain.starts_with(&format!("{namespace}.svc"))
        && service_domain.strip_prefix("svc.") == Some(domain);
    if is_pod_search_path { Some(domain.into()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_domain_comes_only_from_a_pods_search_path() {
        let in_pod = "nameserver 10.0.0.10\nsearch ts.svc.k8s.corp svc.k8s.corp k8s.corp corp\n";
        assert_eq!(cluster_domain(in_pod, "ts").as_deref(), Some("k8s.corp"));
        assert_eq!(cluster_domain("search a.example b.example c.example", "ts"), None);
    }
}
