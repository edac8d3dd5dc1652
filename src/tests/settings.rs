//! The settings of tests. The operator takes its own defaults from its flags.

use crate::base::{Mode, Settings};

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: tailkeeper_rules::Settings::default(),
            own_namespace: "tailscale".into(),
            egress_network_policies: false,
            service_account: "operator".into(),
            login_url: tailkeeper_tailscale::api::DEFAULT_BASE_URL.into(),
            proxy_image: "tailscale/tailscale:latest".into(),
            proxy_image_is_default: false,
            k8s_proxy_image: "tailscale/k8s-proxy:latest".into(),
            recorder_image: None,
            firewall_mode: None,
            priority_class: None,
            shared_acme_account: false,
            disruption_budgets: true,
            egress_warm_up: false,
            tailnet_poll: None,
            restore_wait: std::time::Duration::from_secs(120),
            debug_proxies: false,
            operator_secret: "operator".into(),
            api_proxy: None,
            cluster_domain: "cluster.local".into(),
            probe_proxy: None,
            is_command: false,
            mode: Mode::Reconciling,
        }
    }
}
