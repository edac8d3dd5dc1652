//! The Services that an egress group is told to forward, and what each replica confirms of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailkeeper_api::Protocol;

/// The key of both the config in the group's ConfigMap and the status in a state Secret.
pub const KEY: &str = "egress-services";

/// The config, by `<namespace>-<name>` of the Service.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Config(pub BTreeMap<String, Arc<Entry>>);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub health_check_endpoint: String,
    pub tailnet_target: Target,
    pub ports: BTreeSet<PortMap>,
}

/// One of the two is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub ip: String,
    pub fqdn: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PortMap {
    pub protocol: Protocol,
    /// The port on the Pod.
    pub match_port: i32,
    /// The port on the tailnet.
    pub target_port: i32,
}

impl Config {
    /// `None` if the JSON is not a config.
    pub fn read(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }
}

impl Entry {
    /// The name of the ClusterIP Service that leads here. Unlike the key, it tells whose entry this is.
    pub fn front(&self) -> &str {
        self.health_check_endpoint.trim_start_matches("http://").split('.').next().unwrap_or_default()
    }

    pub fn match_port(&self, protocol: Protocol, port: i32) -> Option<i32> {
        self.ports.iter().find(|map| (map.protocol, map.target_port) == (protocol, port)).map(|map| map.match_port)
    }
}

impl From<tailkeeper_api::Target<'_>> for Target {
    fn from(target: tailkeeper_api::Target<'_>) -> Self {
        match target {
            tailkeeper_api::Target::Ip(ip) => Self { ip: ip.into(), ..Self::default() },
            tailkeeper_api::Target::Fqdn(fqdn) => Self { fqdn: fqdn.into(), ..Self::default() },
        }
    }
}

/// The rules that a replica has installed. Only its Pod's addresses tie them to a Pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    #[serde(rename = "podIPv4")]
    pod_ipv4: String,
    #[serde(rename = "podIPv6")]
    pod_ipv6: String,
    services: Option<HashMap<String, Arc<Rules>>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    pub ports: BTreeSet<PortMap>,
    tailnet_target: Target,
    #[serde(rename = "tailnetTargetIPs")]
    target_ips: Option<Vec<String>>,
}

/// What a replica has installed for one Service, and on which addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct Confirmation {
    pub pod_ips: [Option<IpAddr>; 2],
    pub rules: Arc<Rules>,
}

impl Status {
    /// A status that cannot be read confirms nothing.
    pub fn read(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    /// The names that the replica could not find on the tailnet.
    pub fn unresolved_names(&self) -> impl Iterator<Item = &str> {
        let unresolved = self.services.iter().flat_map(HashMap::values).filter(|rules| rules.is_unresolved());
        unresolved.map(|rules| rules.tailnet_target.fqdn.as_str())
    }

    pub fn confirmation(&self, key: &str) -> Option<Confirmation> {
        let rules = self.services.as_ref()?.get(key)?.clone();
        Some(Confirmation { pod_ips: [&self.pod_ipv4, &self.pod_ipv6].map(|ip| ip.parse().ok()), rules })
    }
}

impl Rules {
    pub fn follow(&self, entry: &Entry) -> bool {
        self.tailnet_target == entry.tailnet_target && self.ports == entry.ports
    }

    /// A proxy confirms a name that it could not find on the tailnet too, and then forwards nothing.
    pub fn is_unresolved(&self) -> bool {
        !self.tailnet_target.fqdn.is_empty() && self.target_ips.as_ref().is_none_or(Vec::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = concat!(
        r#"{"shop-db":{"healthCheckEndpoint":"http://ts-db-x7k2p.tailscale.svc.cluster.local:9002/healthz","#,
        r#""tailnetTarget":{"ip":"","fqdn":"db.tail1.ts.net"},"ports":["#,
        r#"{"protocol":"TCP","matchPort":10412,"targetPort":53},{"protocol":"UDP","matchPort":10007,"targetPort":53}]}}"#,
    );

    #[test]
    fn the_config_is_written_as_it_is_read() {
        let config = Config::read(CONFIG.as_bytes()).unwrap();
        assert_eq!(crate::proxy::to_json(&config), CONFIG.as_bytes());
        assert_eq!(config.0["shop-db"].front(), "ts-db-x7k2p");
        assert_eq!(config.0["shop-db"].match_port(Protocol::Udp, 53), Some(10007));
    }

    #[test]
    fn ports_are_confirmed_in_any_order() {
        let status = Status::read(
            br#"{"podIPv4":"","podIPv6":"FD00::4","services":{"shop-db":{"tailnetTargetIPs":null,
            "tailnetTarget":{"ip":"","fqdn":"db.tail1.ts.net"},"ports":[
            {"protocol":"UDP","matchPort":10007,"targetPort":53},{"protocol":"TCP","matchPort":10412,"targetPort":53}]}}}"#,
        );
        let Confirmation { pod_ips, rules } = status.confirmation("shop-db").unwrap();
        assert_eq!(pod_ips, [None, "fd00::4".parse().ok()]);
        assert!(rules.follow(&Config::read(CONFIG.as_bytes()).unwrap().0["shop-db"]) && rules.is_unresolved());
    }

    #[test]
    fn an_empty_or_broken_status_confirms_nothing() {
        for json in ["", "{", r#"{"podIPv4":"10.1.0.4","services":null}"#] {
            assert_eq!(Status::read(json.as_bytes()).confirmation("shop-db"), None);
        }
    }
}
