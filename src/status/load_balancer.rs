//! `status.loadBalancer` of a Service or Ingress.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{LoadBalancerIngress, PortStatus};
use serde_json::{Value, json};
use tailkeeper_engine::Object;

use super::report::Report;
use crate::records::stored;

/// One entry of `status.loadBalancer.ingress`.
pub fn address(hostname: Option<&str>, ip: Option<&IpAddr>, tcp_ports: &[u16]) -> LoadBalancerIngress {
    let port_status = |port: &u16| PortStatus { port: (*port).into(), protocol: "TCP".into(), error: None };
    LoadBalancerIngress {
        hostname: hostname.map(Into::into),
        ip: ip.map(IpAddr::to_string),
        ports: (!tcp_ports.is_empty()).then(|| tcp_ports.iter().map(port_status).collect()),
        ip_mode: None,
    }
}

impl Report {
    /// Sets the addresses in `status.loadBalancer`. An empty list clears them.
    pub fn set_load_balancer(&mut self, object: &Object, addresses: Vec<LoadBalancerIngress>) {
        let mut published = stored::addresses(object);
        // Newer API servers add the mode, and older ones would drop it.
        for address in &mut published {
            address.ip_mode = None;
        }
        if published == addresses {
            return;
        }

        let ingress = if addresses.is_empty() { Value::Null } else { json!(addresses) };
        self.fields.insert("loadBalancer".into(), json!({ "ingress": ingress }));
    }
}
