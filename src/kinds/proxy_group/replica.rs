//! The Secrets and the config of each replica of a group.

use std::net::SocketAddr;

use tailkeeper_api::{KubeApiServerMode, ProxyClass, ProxyGroupType};
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::{ApiServerConfig, CapVersion, Config, TailscaledConfig, config_secret_name};

use super::resolved::Group;
use crate::base::labels::SECRET_TYPE;
use crate::base::{Settings, replica_name};
use crate::replica::DesiredReplica;
use crate::tailscale_service::group_config::GroupConfig;

/// What the replica with this ordinal should be.
pub fn desired(settings: &Settings, group: &Group, group_config: &GroupConfig, ordinal: u32) -> DesiredReplica {
    let name = replica_name(group.name(), ordinal);
    let state_secret = group.child_meta.child(Kind::SECRET, &name).label(SECRET_TYPE, "state");
    let key_secret = group.child_meta.child(Kind::SECRET, config_secret_name(&name)).label(SECRET_TYPE, "config");
    let config = match group.type_() {
        ProxyGroupType::KubeApiServer => api_server_config(settings, group, group_config, ordinal),
        ProxyGroupType::Egress | ProxyGroupType::Ingress => tailscaled_config(group, group_config, ordinal),
    };
    DesiredReplica { name, state_secret: Some(state_secret), key_secret, config }
}

fn api_server_config(settings: &Settings, group: &Group, group_config: &GroupConfig, ordinal: u32) -> Config {
    let metrics = group.class().and_then(|class| class.spec.metrics.as_ref());
    let class_with_tailscale_settings = group.class().filter(|class| class.spec.tailscale.is_some());
    let mode = if group.resource.is_auth_mode() { KubeApiServerMode::Auth } else { KubeApiServerMode::NoAuth };
    Config::ApiServer(ApiServerConfig {
        state_secret: replica_name(group.name(), ordinal),
        debug: settings.debug_proxies,
        server_url: group.access.login_url.clone(),
        metrics: metrics.map(|metrics| metrics.enable),
        hostname: hostname(group, ordinal),
        accept_routes: class_with_tailscale_settings.map(ProxyClass::accepts_routes),
        advertise_services: group_config.advertised_by(ordinal),
        mode,
        service_name: group_config.api_server_name.clone(),
        issues_certificates: ordinal == 0,
        static_endpoints: static_endpoints(group, ordinal),
    })
}

fn tailscaled_config(group: &Group, group_config: &GroupConfig, ordinal: u32) -> Config {
    let config = TailscaledConfig {
        server_url: group.access.login_url.clone(),
        hostname: hostname(group, ordinal),
        accept_routes: group.class().is_some_and(ProxyClass::accepts_routes),
        advertise_services: group_config.advertised_by(ordinal),
        static_endpoints: static_endpoints(group, ordinal),
        ..TailscaledConfig::default()
    };
    Config::Tailscaled(&[CapVersion(106)], config)
}

fn hostname(group: &Group, ordinal: u32) -> String {
    replica_name(group.resource.hostname_prefix(), ordinal)
}

fn static_endpoints(group: &Group, ordinal: u32) -> Vec<SocketAddr> {
    match &group.static_endpoints {
        Some(endpoints) => endpoints.of(ordinal),
        None => Vec::new(),
    }
}
