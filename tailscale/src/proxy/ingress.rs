//! The two files that tell an ingress ProxyGroup what to do with each Tailscale Service.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Data;
use super::serve::{Ports, Site};

pub const SERVE_FILE: &str = "serve-config.json";
/// Also the key under which a proxy confirms the file in its state.
pub const FORWARD_FILE: &str = "ingress-config.json";
/// A proxy looks a domain up with this port, whichever the caller has used.
const OWN_DOMAIN_PORT: &str = ":443";

/// What the group serves over HTTP, by `svc:` name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Sites {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, Site>,
    /// A proxy presents a certificate for a domain of one's own only if that is listed here. Nothing is opened to the
    /// internet by it: Funnel reaches the device's own ports, and a group has only those of its Tailscale Services.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    allow_funnel: BTreeMap<String, bool>,
}

impl Sites {
    /// The ports, with no handlers, that a proxy's state says it serves. An earlier login leaves its own key behind.
    pub fn applied_ports(state: &Data) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        struct Applied {
            services: BTreeMap<String, Ports>,
        }
        let applied: Applied = read(state, &state.text("_current-profile")?.replace("profile-", "_serve_"))?;
        let services = applied.services.into_iter().map(|(name, ports)| (name, ports.into())).collect();
        Some(Self { services, ..Self::default() })
    }

    /// Drops each name for Funnel that is not the own domain of a Tailscale Service here. Returns whether there was any.
    pub fn drop_stray_domains(&mut self) -> bool {
        let domains = self.services.keys().filter_map(|service| self.own_domain(service));
        let wanted = domains.map(|domain| (format!("{domain}{OWN_DOMAIN_PORT}"), true)).collect();
        std::mem::replace(&mut self.allow_funnel, wanted) != self.allow_funnel
    }

    /// The domain of one's own that the Tailscale Service is served under. Its first label is the Service's name.
    pub fn own_domain(&self, service: &str) -> Option<&str> {
        if self.allow_funnel.is_empty() {
            return None;
        }
        let prefix = format!("{}.", service.strip_prefix("svc:")?);
        let (address, _) = self.allow_funnel.range(prefix.clone()..).next()?;
        if address.starts_with(&prefix) { address.strip_suffix(OWN_DOMAIN_PORT) } else { None }
    }

    pub fn set_own_domain(&mut self, service: &str, domain: Option<&str>) {
        if let Some(former) = self.own_domain(service) {
            self.allow_funnel.remove(&format!("{former}{OWN_DOMAIN_PORT}"));
        }
        if let Some(domain) = domain {
            self.allow_funnel.insert(format!("{domain}{OWN_DOMAIN_PORT}"), true);
        }
    }
}

/// What the group forwards by address, by `svc:` name.
pub type Forwards = BTreeMap<String, Forward>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Forward {
    #[serde(rename = "IPv4Mapping", skip_serializing_if = "Option::is_none")]
    ipv4: Option<Mapping>,
    #[serde(rename = "IPv6Mapping", skip_serializing_if = "Option::is_none")]
    ipv6: Option<Mapping>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Mapping {
    #[serde(rename = "TailscaleServiceIP")]
    from: String,
    #[serde(rename = "ClusterIP")]
    to: String,
}

impl Forward {
    /// Pairs the addresses by family. A half-empty pair would end the proxy, so none is made.
    pub fn new(service_ips: &[IpAddr], cluster_ips: &[IpAddr]) -> Self {
        let mapping = |is_ipv4| {
            let pick = |ips: &[IpAddr]| ips.iter().find(|ip| ip.is_ipv4() == is_ipv4).map(ToString::to_string);
            Some(Mapping { from: pick(service_ips)?, to: pick(cluster_ips)? })
        };
        Self { ipv4: mapping(true), ipv6: mapping(false) }
    }

    pub fn service_ips(&self) -> Vec<IpAddr> {
        self.ipv4.iter().chain(&self.ipv6).filter_map(|mapping| mapping.from.parse().ok()).collect()
    }

    pub fn cluster_ips(&self) -> Vec<IpAddr> {
        self.ipv4.iter().chain(&self.ipv6).filter_map(|mapping| mapping.to.parse().ok()).collect()
    }

    /// Drops each rule that leads to none of these.
    pub fn keep_only(&mut self, cluster_ips: &[IpAddr]) {
        for mapping in [&mut self.ipv4, &mut self.ipv6] {
            mapping.take_if(|mapping| !mapping.to.parse().is_ok_and(|to| cluster_ips.contains(&to)));
        }
    }
}

/// The rules that a proxy says it has installed.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Installed {
    configs: Option<Forwards>,
    #[serde(rename = "podIPv4")]
    pod_ipv4: String,
    #[serde(rename = "podIPv6")]
    pod_ipv6: String,
}

impl Installed {
    /// Nothing, unless the Pod with these addresses wrote it.
    pub fn by(state: &Data, pod_ips: &[IpAddr]) -> Forwards {
        let installed: Self = read(state, FORWARD_FILE).unwrap_or_default();
        let own = |is_ipv4| pod_ips.iter().copied().find(|ip| ip.is_ipv4() == is_ipv4);
        let is_own = installed.pod_ipv4.parse().ok() == own(true) && installed.pod_ipv6.parse().ok() == own(false);
        installed.configs.filter(|_| is_own && !pod_ips.is_empty()).unwrap_or_default()
    }
}

/// An absent or empty file is the default value. `None` is one that cannot be read.
pub fn read<T: Default + for<'de> Deserialize<'de>>(data: &Data, file: &str) -> Option<T> {
    let json = data.get(file).filter(|json| !json.is_empty());
    json.map_or(Ok(None), serde_json::from_slice::<Option<T>>).ok().map(Option::unwrap_or_default)
}

/// A stored config file of either program with other Tailscale Services, unless it has these already.
pub fn readvertised(file: &[u8], services: &[String], api_server_name: Option<&str>) -> Option<Vec<u8>> {
    let stored: Value = serde_json::from_slice(file).ok()?;
    let mut patch = serde_json::json!({ "AdvertiseServices": (!services.is_empty()).then_some(services) });
    if stored.get("APIServerProxy").is_some() {
        patch["APIServerProxy"] = serde_json::json!({ "ServiceName": api_server_name });
    }
    let mut changed = stored.clone();
    json_patch::merge(&mut changed, &patch);
    (stored.is_object() && changed != stored).then(|| super::to_json(&changed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::to_json;

    fn ips(list: &[&str]) -> Vec<IpAddr> {
        list.iter().map(|ip| ip.parse().unwrap()).collect()
    }

    #[test]
    fn a_forward_has_a_mapping_for_each_family_of_the_service() {
        let forward = Forward::new(&ips(&["100.100.1.2", "fd7a::5"]), &ips(&["fd00::7"]));
        assert_eq!(to_json(&forward), br#"{"IPv6Mapping":{"TailscaleServiceIP":"fd7a::5","ClusterIP":"fd00::7"}}"#);
    }

    #[test]
    fn rules_count_only_for_the_pod_that_installed_them() {
        let state: Data = [(FORWARD_FILE, r#"{"configs":{"svc:a":{}},"podIPv4":"10.0.0.1"}"#)].into_iter().collect();
        let count = |pod| Installed::by(&state, &ips(pod)).len();
        assert_eq!([&["10.0.0.1"][..], &["10.0.0.2"], &["10.0.0.1", "fd00::1"], &[]].map(count), [1, 0, 0, 0]);
    }

    #[test]
    fn a_service_has_one_own_domain_and_a_longer_name_has_its_own() {
        let mut sites = Sites::default();
        sites.set_own_domain("svc:shop-eu", Some("shop-eu.a.example"));
        assert_eq!(sites.own_domain("svc:shop"), None);
        sites.set_own_domain("svc:shop", Some("shop.a.example"));
        sites.set_own_domain("svc:shop", Some("shop.b.example"));
        assert_eq!(to_json(&sites), br#"{"AllowFunnel":{"shop-eu.a.example:443":true,"shop.b.example:443":true}}"#);
    }

    #[test]
    fn readvertising_keeps_every_other_field() {
        let file = br#"{"Version":"alpha0","AdvertiseServices":["svc:a"]}"#;
        assert_eq!(readvertised(file, &["svc:a".into()], None), None);
        assert_eq!(readvertised(file, &[], None).unwrap(), br#"{"Version":"alpha0"}"#);
    }
}
