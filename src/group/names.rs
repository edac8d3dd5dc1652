//! The names of a ProxyGroup's parts, which the objects on it need too.

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::Cached;
use tailkeeper_rules::MAX_REPLICAS;

use crate::base::names::group_config_name;
use crate::base::{count, replica_name};

/// The account that the chart lets impersonate users, for API server proxies in auth mode.
const AUTH_PROXY_ACCOUNT: &str = "kube-apiserver-auth-proxy";

/// The ServiceAccount of the group's Pods.
pub fn account(group: &Cached<ProxyGroup>) -> &str {
    if group.is_auth_mode() { AUTH_PROXY_ACCOUNT } else { group.name() }
}

/// The name of the ConfigMap that the group's replicas share. A kube-apiserver group has none.
pub fn shared_config_name(group: &Cached<ProxyGroup>) -> Option<String> {
    if group.spec.type_ == ProxyGroupType::KubeApiServer {
        return None;
    }
    Some(group_config_name(group.name(), group.spec.type_))
}

/// The replicas that a group asks for, within the limit of the rules.
pub fn replica_names(group: &Cached<ProxyGroup>) -> impl Iterator<Item = String> {
    let replicas = count(group.replicas().min(MAX_REPLICAS));
    (0..replicas).map(|ordinal| replica_name(group.name(), ordinal))
}
