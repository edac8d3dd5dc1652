//! The operator-wide settings that change a verdict.

use std::collections::BTreeSet;

use crate::RuleId;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The proxies' namespace, which holds the Secrets and ServiceAccounts that specs name.
    pub namespace: String,
    pub ingress_class: String,
    /// Whether a LoadBalancer Service without a class is ours.
    pub default_load_balancer: bool,
    pub default_proxy_class: Option<String>,
    /// The image of a proxy whose class names none. It is empty if it is not known.
    pub proxy_image: String,
    pub default_tags: Vec<String>,
    /// The tags of the operator's credentials and of its device.
    pub operator_tags: Vec<String>,
    /// Rules that stay silent.
    pub disabled: BTreeSet<RuleId>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "tailscale".into(),
            ingress_class: "tailscale".into(),
            default_load_balancer: false,
            default_proxy_class: None,
            proxy_image: String::new(),
            default_tags: vec!["tag:k8s".into()],
            operator_tags: vec!["tag:k8s-operator".into()],
            disabled: BTreeSet::new(),
        }
    }
}
