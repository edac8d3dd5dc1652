//! `status.loadBalancer` of a Service or Ingress.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{LoadBalancerIngress, PortStatus};
use serde_json::{Value, json};

use crate::model::*;

pub fn address(hostname: Option<&str>, ip: Option<&IpAddr>, tcp_ports: &[u16]) -> LoadBalancerIngress {
    let ports = tcp_ports.iter().map(|port| PortStatus { port: (*port).into(), protocol: "TCP".into(), error: None });
    let ports = (!tcp_ports.is_empty()).then(|| ports.collect());
    LoadBalancerIngress { hostname: hostname.map(Into::into), ip: ip.map(IpAddr::to_string), ports, ip_mode: None }
}

impl Report {
    /// Sets the addresses; none clears them.
    pub fn publish(&mut self, object: &Object, addresses: Vec<LoadBalancerIngress>) {
        // Newer API servers add the mode, and older ones would drop it.
        let stored = stored::addresses(object).into_iter().map(|it| LoadBalancerIngress { ip_mode: None, ..it });
        if stored.ne(addresses.iter().cloned()) {
            self.fields
                .insert("loadBalancer".into(), json!({ "ingress": (!addresses.is_empty()).then_some(addresses) }));
        }
    }
}

/// Whether an object that we still hold has an address that we wrote. The next controller's is left alone.
///
/// Our last finalizer stays until such an address is withdrawn, or we would lose sight of the object.
pub fn has_our_address(object: &Object) -> bool {
    let is_ours = |entry: &Value| {
        entry["manager"].as_str().is_some_and(converge::is_our_manager)
            && entry["fieldsV1"]["f:status"]["f:loadBalancer"]["f:ingress"].is_object()
    };
    object.has_our_finalizer()
        && !stored::addresses(object).is_empty()
        && object.field::<Vec<Value>>(&["metadata", "managedFields"]).iter().any(is_ours)
}
