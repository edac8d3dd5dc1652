//! What a Service's standalone proxy is for, in each mode.

use tailkeeper_engine::Object;

use crate::standalone::{ForwardTarget, ProxyRole, Traffic};
use crate::workload::pod;

/// The parent type in the labels of a Service's children.
pub const PARENT_TYPE: &str = "svc";
/// The proxy type in the labels of an ingress proxy's metrics.
pub const METRICS_TYPE: &str = "ingress_service";

const TARGET_IP_VARIABLE: &str = "TS_TAILNET_TARGET_IP";
const TARGET_FQDN_VARIABLE: &str = "TS_TAILNET_TARGET_FQDN";

/// Whether the Pods of this StatefulSet forward from the cluster to the tailnet.
pub fn is_egress(workload: &Object) -> bool {
    let template = workload.field(&["spec", "template"]);
    [TARGET_IP_VARIABLE, TARGET_FQDN_VARIABLE].iter().any(|name| pod::main_variable(&template, name).is_some())
}

/// A proxy that forwards from the tailnet to a cluster IP.
pub fn expose_ip(cluster_ip: String) -> ProxyRole {
    expose(Traffic::Forwards(ForwardTarget {
        variable: "TS_DEST_IP",
        annotation: "tailscale.com/operator-last-set-cluster-ip",
        address: cluster_ip,
        had_serve_config: false,
    }))
}

/// A proxy with no privilege, which forwards the TCP ports of its serve config from the tailnet.
pub fn expose_in_userspace() -> ProxyRole {
    expose(Traffic::Serves { forwards_cluster_traffic: false })
}

/// A proxy that forwards from the tailnet to an `externalName`.
pub fn expose_name(dns_name: String) -> ProxyRole {
    expose(Traffic::Forwards(ForwardTarget {
        variable: "TS_EXPERIMENTAL_DEST_DNS_NAME",
        annotation: "tailscale.com/operator-last-set-cluster-dns-name",
        address: dns_name,
        had_serve_config: false,
    }))
}

/// A proxy that forwards from the cluster to an address on the tailnet.
pub fn egress_to_ip(tailnet_ip: &str) -> ProxyRole {
    egress(ForwardTarget {
        variable: TARGET_IP_VARIABLE,
        annotation: "tailscale.com/operator-last-set-ts-tailnet-target-ip",
        address: tailnet_ip.into(),
        had_serve_config: false,
    })
}

/// A proxy that forwards from the cluster to a MagicDNS name.
pub fn egress_to_name(fqdn: &str) -> ProxyRole {
    egress(ForwardTarget {
        variable: TARGET_FQDN_VARIABLE,
        annotation: "tailscale.com/operator-last-set-ts-tailnet-target-fqdn",
        address: format!("{}.", fqdn.trim_end_matches('.')),
        had_serve_config: false,
    })
}

fn expose(traffic: Traffic) -> ProxyRole {
    ProxyRole { parent_type: PARENT_TYPE, metrics_type: Some(METRICS_TYPE), app: "k8s-operator-ingress-proxy", traffic }
}

fn egress(target: ForwardTarget) -> ProxyRole {
    ProxyRole {
        parent_type: PARENT_TYPE,
        metrics_type: None,
        app: "k8s-operator-egress-proxy",
        traffic: Traffic::Forwards(target),
    }
}
