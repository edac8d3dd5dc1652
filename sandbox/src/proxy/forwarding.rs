//! containerboot's serve, egress and ingress loops: each reads a mounted file and confirms it in the state Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{pod_ips, state::State};
use crate::{
    ObjectExt, Tailnet,
    kubelet::{Container, File},
};

pub(super) const EGRESS_KEY: &str = "egress-services";
pub(super) const INGRESS_KEY: &str = "ingress-config.json";

pub(super) struct Forwarding<'a> {
    container: &'a Container,
    serve: File,
    egress: File,
    ingress: File,
    /// The domains in the serve config last applied.
    domains: Vec<String>,
    /// The TCP ports of each Tailscale Service in the serve config last applied.
    pub service_ports: BTreeMap<String, BTreeSet<u16>>,
}

impl<'a> Forwarding<'a> {
    pub fn open(container: &'a Container) -> Self {
        let named_by = |variable| container.open(container.env(variable).unwrap_or_default());
        let (serve, ingress) = (named_by("TS_SERVE_CONFIG"), named_by("TS_INGRESS_PROXIES_CONFIG_PATH"));
        let egress = egress_file(container);
        Self { container, serve, egress, ingress, domains: Vec::new(), service_ports: BTreeMap::new() }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.serve.changed() => {}
            () = self.egress.folder_changed() => {}
            () = self.ingress.changed() => {}
        }
    }

    /// Drops the serve config of an earlier run, before the device is published.
    pub async fn clear_serve(&self, state: &mut State) -> Result<()> {
        match self.container.env("TS_SERVE_CONFIG") {
            Some(_) => state.set(&serve_key(state), "{}").await,
            None => Ok(()),
        }
    }

    /// Applies all three files, and gives the domains that this replica must get certificates for.
    pub async fn apply(
        &mut self,
        state: &mut State,
        tailnet: &Tailnet,
        domain: Option<&String>,
    ) -> Result<Vec<String>> {
        self.apply_serve(state, domain.map_or("no-https", String::as_str)).await.context("serve config")?;
        self.apply_egress(state, tailnet).await.context(EGRESS_KEY)?;
        self.apply_ingress(state).await.context(INGRESS_KEY)?;
        let issues = self.container.flag("TS_EXPERIMENTAL_CERT_SHARE") == Some(true)
            && self.container.env("POD_NAME").is_some_and(|name| name.ends_with("-0"));
        Ok(if issues { self.domains.clone() } else { Vec::new() })
    }

    async fn apply_serve(&mut self, state: &mut State, domain: &str) -> Result<()> {
        if self.serve.content.is_empty() {
            return Ok(());
        }
        let config: Value = parse(&self.serve.content.replace("${TS_CERT_DOMAIN}", domain))?.into();
        let needs_domain = members(&config["TCP"]).any(|(_, port)| port["HTTPS"] == true);
        if domain != "no-https" || !needs_domain {
            let before: Value = parse(state.get(&serve_key(state)).unwrap_or_default())?.into();
            for (name, service) in members(&config["Services"]) {
                for (port, now) in members(&service["TCP"]) {
                    let earlier = &before["Services"][name]["TCP"][port];
                    let is_same = ["HTTP", "HTTPS"].iter().all(|protocol| earlier[protocol] == now[protocol]);
                    ensure!(earlier.is_null() || is_same, "port {port} of {name} is serving another protocol");
                }
            }
            state.set(&serve_key(state), &config.to_string()).await?;
            let hosts = members(&config["Services"]).flat_map(|(_, service)| members(&service["Web"]));
            self.domains = hosts.filter_map(|(host, _)| host.strip_suffix(":443")).map(str::to_owned).collect();
            let ports = |service: &Value| members(&service["TCP"]).filter_map(|(port, _)| port.parse().ok()).collect();
            self.service_ports = members(&config["Services"]).map(|(name, it)| (name.clone(), ports(it))).collect();
        }
        state.set("https_endpoint", domain).await
    }

    async fn apply_egress(&self, state: &mut State, tailnet: &Tailnet) -> Result<()> {
        let mut services = Map::new();
        for (name, entry) in parse(&self.egress.content)? {
            let target = &entry["tailnetTarget"];
            let addresses = match (target["ip"].text(), target["fqdn"].text()) {
                ("", "") => bail!("{name} has no target"),
                ("", fqdn) => json!(tailnet.read(|tailnet| tailnet.resolve(fqdn))),
                (ip, _) => json!([ip.parse::<IpAddr>()?]),
            };
            // The real proxy holds the ports in a set, so readers must not rely on their order.
            let ports: Vec<_> = entry["ports"].items().iter().rev().collect();
            ensure!(ports.iter().all(|port| port["protocol"] != "SCTP"), "{name}: nftables cannot forward SCTP");
            let target = json!({"ip": target["ip"].text(), "fqdn": target["fqdn"].text()});
            services.insert(name, json!({"ports": ports, "tailnetTargetIPs": addresses, "tailnetTarget": target}));
        }
        if services.is_empty() && state.get(EGRESS_KEY).is_none() {
            return Ok(());
        }
        let status = json!({"podIPv4": "", "services": (!services.is_empty()).then_some(services)});
        state.set(EGRESS_KEY, &self.with_pod_ips(status)).await
    }

    async fn apply_ingress(&self, state: &mut State) -> Result<()> {
        if self.ingress.content.is_empty() && state.get(INGRESS_KEY).is_none() {
            return Ok(());
        }
        let configs = parse(&self.ingress.content)?;
        let status = if configs.is_empty() { json!({}) } else { json!({"configs": configs}) };
        state.set(INGRESS_KEY, &self.with_pod_ips(status)).await
    }

    fn with_pod_ips(&self, mut status: Value) -> String {
        for ip in pod_ips(self.container) {
            status[if ip.is_ipv4() { "podIPv4" } else { "podIPv6" }] = json!(ip);
        }
        status.to_string()
    }
}

/// The pre-stop hook of an egress group. It returns once none of the group's Services routes to this Pod.
pub(crate) async fn pre_stop(container: &Container, path: &str) {
    if path != "/internal-egress-services-preshutdown" {
        return;
    }
    let entries = parse(&egress_file(container).content).unwrap_or_default();
    for url in entries.values().filter_map(|entry| entry["healthCheckEndpoint"].text().parse().ok()) {
        container.node.endpoints.drained(&url, &container.ips).await;
    }
}

fn egress_file(container: &Container) -> File {
    let folder = container.env("TS_EGRESS_PROXIES_CONFIG_PATH");
    container.open(&folder.map(|folder| format!("{folder}/{EGRESS_KEY}")).unwrap_or_default())
}

fn parse(text: &str) -> Result<Map<String, Value>> {
    Ok(if text.is_empty() { Map::new() } else { serde_json::from_str::<Option<_>>(text)?.unwrap_or_default() })
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn serve_key(state: &State) -> String {
    format!("_serve_{}", state.get("_current-profile").unwrap_or_default().trim_start_matches("profile-"))
}
