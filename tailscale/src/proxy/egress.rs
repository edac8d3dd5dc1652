//! The Services that an egress group is told to forward, and what each replica confirms of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tailkeeper_api::Protocol;

use super::to_json;

/// The key of both the config in the group's ConfigMap and the status in a state Secret.
pub const KEY: &str = "egress-services";

/// The config, by `<namespace>-<name>` of the Service.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Config(pub BTreeMap<String, Arc<Entry>>);

/// Any JSON reads as an entry, so that one which we do not understand costs no other its place.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Value")]
pub struct Entry {
    pub health_check_endpoint: String,
    pub tailnet_target: Target,
    pub ports: BTreeSet<PortMap>,
    /// The JSON as it was found, if it says more than the fields above. It is written in their place.
    found: Option<Box<Value>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KnownFields<'a> {
    health_check_endpoint: &'a str,
    tailnet_target: &'a Target,
    ports: &'a BTreeSet<PortMap>,
}

/// What entries take up in a config.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub ports: usize,
    pub bytes: usize,
}

/// One of the two is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub ip: String,
    pub fqdn: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

    pub fn size(&self) -> Size {
        Size::of_config(self.0.iter().map(|(key, entry)| entry.size(key)))
    }
}

impl Size {
    /// That of a config with entries of these sizes.
    pub fn of_config(entries: impl Iterator<Item = Self>) -> Self {
        // It has two braces, and the last entry has no comma.
        let mut all = Self { ports: 0, bytes: 1 };
        for entry in entries {
            all.ports += entry.ports;
            all.bytes += entry.bytes;
        }
        all
    }
}

impl Entry {
    pub fn new(health_check_endpoint: String, tailnet_target: Target, ports: BTreeSet<PortMap>) -> Self {
        Self { health_check_endpoint, tailnet_target, ports, found: None }
    }

    /// The name of the ClusterIP Service that leads here. Unlike the key, it tells whose entry this is.
    ///
    /// It is empty in the entries of releases that had no health check.
    pub fn front(&self) -> &str {
        self.health_check_endpoint.trim_start_matches("http://").split('.').next().unwrap_or_default()
    }

    /// The match ports, by protocol and port on the tailnet.
    pub fn by_target(&self) -> BTreeMap<(Protocol, i32), i32> {
        let mut by_target = BTreeMap::new();
        for map in &self.ports {
            by_target.entry((map.protocol, map.target_port)).or_insert(map.match_port);
        }
        by_target
    }

    /// Every match port, also those of protocols that we do not know.
    pub fn match_ports(&self) -> Vec<i32> {
        let Some(found) = &self.found else { return self.ports.iter().map(|map| map.match_port).collect() };
        found["ports"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|map| i32::deserialize(&map["matchPort"]).ok())
            .collect()
    }

    pub fn size(&self, key: &str) -> Size {
        Size { ports: self.match_ports().len(), bytes: key.len() + r#""":,"#.len() + to_json(self).len() }
    }

    /// This very entry if it says what `wanted` does; else `wanted`, with this one's further top-level fields.
    pub fn revised(self: &Arc<Self>, wanted: Self) -> Arc<Self> {
        if (&self.health_check_endpoint, &self.tailnet_target, &self.ports)
            == (&wanted.health_check_endpoint, &wanted.tailnet_target, &wanted.ports)
        {
            return self.clone();
        }
        let Some(Value::Object(found)) = self.found.as_deref() else { return Arc::new(wanted) };
        let mut fields = found.clone();
        fields.extend(json!(wanted).as_object().cloned().into_iter().flatten());
        Arc::new(Value::Object(fields).into())
    }
}

impl From<Value> for Entry {
    fn from(json: Value) -> Self {
        let endpoint = json["healthCheckEndpoint"].as_str().unwrap_or_default().into();
        let target = Target::deserialize(&json["tailnetTarget"]).unwrap_or_default();
        let entry = Self::new(endpoint, target, known_ports(&json["ports"]));
        let has_more = |value: &Value, known: &[&str]| {
            value.as_object().is_some_and(|fields| fields.keys().any(|field| !known.contains(&field.as_str())))
        };
        let ports = json["ports"].as_array().map_or(&[][..], Vec::as_slice);
        let says_more = has_more(&json, &["healthCheckEndpoint", "tailnetTarget", "ports"])
            || has_more(&json["tailnetTarget"], &["ip", "fqdn"])
            || ports.len() != entry.ports.len()
            || ports.iter().any(|map| has_more(map, &["protocol", "matchPort", "targetPort"]));
        Self { found: says_more.then(|| Box::new(json)), ..entry }
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self { found: Some(found), .. } => found.serialize(serializer),
            Self { health_check_endpoint, tailnet_target, ports, found: None } => {
                KnownFields { health_check_endpoint, tailnet_target, ports }.serialize(serializer)
            }
        }
    }
}

fn known_ports(list: &Value) -> BTreeSet<PortMap> {
    list.as_array().into_iter().flatten().filter_map(|map| PortMap::deserialize(map).ok()).collect()
}

/// A port that we cannot read must not void a replica's whole status.
fn read_known_ports<'de, D: Deserializer<'de>>(list: D) -> Result<BTreeSet<PortMap>, D::Error> {
    let ports = Option::<Vec<&RawValue>>::deserialize(list)?.unwrap_or_default();
    Ok(ports.into_iter().filter_map(|map| serde_json::from_str(map.get()).ok()).collect())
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

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    #[serde(deserialize_with = "read_known_ports")]
    pub ports: BTreeSet<PortMap>,
    tailnet_target: Target,
    #[serde(rename = "tailnetTargetIPs")]
    target_ips: Option<Vec<String>>,
}

/// What a replica has installed for one Service, and on which addresses.
#[derive(Clone, Debug, PartialEq, Hash)]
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

    /// An address that the proxy found for the target's name. It keeps that even after the target is deleted.
    pub fn resolved_address(&self) -> Option<IpAddr> {
        if self.tailnet_target.fqdn.is_empty() {
            return None;
        }
        self.target_ips.as_ref()?.first()?.parse().ok()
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
        assert_eq!(config.0["shop-db"].by_target()[&(Protocol::Udp, 53)], 10007);
        assert_eq!(config.0["shop-db"].size("shop-db"), Size { ports: 2, bytes: config.size().bytes - 1 });
    }

    #[test]
    fn what_we_do_not_know_is_written_back() {
        for (known, newer) in [
            (r#""ports""#, r#""weight":2,"ports""#),
            (r#""ip""#, r#""service":"svc:db","ip""#),
            (r#""targetPort""#, r#""proxyProtocol":2,"targetPort""#),
            ("UDP", "QUIC"),
        ] {
            let newer = CONFIG.replace(known, newer);
            let config = Config::read(newer.as_bytes()).unwrap();
            assert_eq!(json!(config), serde_json::from_str::<Value>(&newer).unwrap());
            assert_eq!(config.0["shop-db"].match_ports(), [10412, 10007], "{newer}");
        }
    }

    #[test]
    fn a_port_of_an_unknown_protocol_leaves_the_others_confirmed() {
        let entries = CONFIG.replace("UDP", "QUIC");
        let status = Status::read(format!(r#"{{"services":{entries}}}"#).as_bytes());
        let rules = status.confirmation("shop-db").unwrap().rules;
        assert!(rules.ports.len() == 1 && rules.follow(&Config::read(entries.as_bytes()).unwrap().0["shop-db"]));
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
