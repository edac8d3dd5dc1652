//! The hash of a Service's config, as the official operator writes it into a condition.
//!
//! That operator skips its own work when it finds the hash, so the JSON must match its own byte for byte.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;
use tailkeeper_api::{Protocol, ServicePort};
use tailkeeper_engine::sha256_hex;
use tailkeeper_tailscale::proxy::egress::Target;
use tailkeeper_tailscale::proxy::to_json;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Config<'a> {
    ports: Vec<Port<'a>>,
    tailnet_target: &'a Target,
    proxy_group: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Port<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    protocol: Protocol,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_protocol: Option<&'a str>,
    port: i32,
    target_port: IntOrString,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_port: Option<i32>,
}

impl<'a> Port<'a> {
    fn of(port: &'a ServicePort) -> Self {
        Self {
            name: &port.name,
            protocol: port.protocol,
            app_protocol: port.app_protocol.as_deref(),
            port: port.port,
            target_port: port.target_port.clone().unwrap_or(IntOrString::Int(port.port)),
            node_port: (port.node_port != 0).then_some(port.node_port),
        }
    }
}

pub fn config_hash(ports: &[ServicePort], tailnet_target: &Target, proxy_group: &str) -> String {
    let ports = ports.iter().map(Port::of).collect();
    sha256_hex(to_json(&Config { ports, tailnet_target, proxy_group }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_official_operators() {
        let ports = [ServicePort { name: "http".into(), port: 80, ..ServicePort::default() }];
        assert_eq!(
            config_hash(&ports, &tailkeeper_api::Target::Fqdn("db.tail1234.ts.net").into(), "eg"),
            "38e75a40f2d23912dc9c0e1a34f41b91a2e8dc195cdfad49e2236f93907076c2"
        );
    }
}
