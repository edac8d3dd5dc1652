//! The labels and finalizers that mark objects as ours. They are the official operator's, so either can take over.

use tailkeeper_engine::{ChildMeta, Labels, Meta, sha256_hex};

pub const MANAGED: &str = "tailscale.com/managed";
pub const PARENT_NAME: &str = "tailscale.com/parent-resource";
pub const PARENT_NAMESPACE: &str = "tailscale.com/parent-resource-ns";
pub const PARENT_TYPE: &str = "tailscale.com/parent-resource-type";
pub const SECRET_TYPE: &str = "tailscale.com/secret-type";
pub const PROXY_GROUP: &str = "tailscale.com/proxy-group";
pub const DOMAIN: &str = "tailscale.com/domain";
/// `true` on the copy of a group's certificate for a domain of one's own, and on the rights to it.
pub const OWN_DOMAIN: &str = "tailkeeper.dev/own-domain";
pub const SERVICE_TYPE: &str = "tailscale.com/svc-type";
pub const DNS_NAME: &str = "tailscale.com/magic-dnsname";
/// An annotation of a StatefulSet whose rollout an earlier release held up: the `minReadySeconds` to go back to.
pub const ORIGINAL_MIN_READY_SECONDS: &str = "tailkeeper.dev/min-ready-seconds";
/// On a ConfigMap or Secret that is one of our records: its type.
pub const RECORD: &str = "tailkeeper.dev/record";
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const SLICE_SERVICE: &str = "kubernetes.io/service-name";
pub const SLICE_MANAGER: &str = "endpointslice.kubernetes.io/managed-by";
pub const METRICS_TYPE: &str = "ts_proxy_type";
pub const METRICS_PARENT_NAME: &str = "ts_proxy_parent_name";
pub const METRICS_PARENT_NAMESPACE: &str = "ts_proxy_parent_namespace";

pub const FINALIZER: &str = "tailscale.com/finalizer";

pub fn is_managed(meta: &Meta) -> bool {
    meta.label(MANAGED) == Some("true")
}

pub fn from<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The labels of the children of a cluster-scoped parent.
pub fn children_of(parent_type: &str, name: &str) -> Labels {
    from([(MANAGED, "true"), (PARENT_TYPE, parent_type), (PARENT_NAME, name)])
}

/// For an object of ours that is no parent's child.
pub fn managed() -> ChildMeta {
    ChildMeta::labelled(from([(MANAGED, "true")]))
}

pub fn record(of_type: &str) -> ChildMeta {
    ChildMeta::labelled(from([(MANAGED, "true"), (RECORD, of_type)]))
}

/// The name of such a record. `about` is for people, and `key` tells it from all others.
pub fn record_name(of_type: &str, about: &str, key: String) -> String {
    let about = String::from_iter(about.chars().filter(|it| matches!(it, 'a'..='z' | '0'..='9' | '-')).take(63));
    format!("tailkeeper-{of_type}-{about}-{}", &sha256_hex(key)[..12])
}

/// Fits text into a label value, keeping distinct texts distinct.
pub fn shortened(value: &str) -> String {
    match value.len() {
        ..=63 => value.to_owned(),
        _ => format!("{}-{}", &value[..value.floor_char_boundary(54)], &sha256_hex(value)[..8]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_over_63_bytes_are_shortened() {
        assert_eq!(shortened(&"a".repeat(63)), "a".repeat(63));
        assert_eq!(shortened(&"a".repeat(64)), format!("{}-ffe054fe", "a".repeat(54)));
    }
}
