//! `status.loadBalancer` of a Service or Ingress.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{LoadBalancerIngress, PortStatus};
use serde_json::json;
use tailkeeper_engine::Object;

use super::report::Report;
use crate::records::stored;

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
