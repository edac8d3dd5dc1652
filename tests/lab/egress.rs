//! From a Pod to a server on the tailnet.

use anyhow::Result;
use serde_json::json;
use tailkeeper_sandbox::lab::{Image, NAMESERVER};

use crate::{
    objects::{cluster_url, resource},
    trial::Trial,
};

pub fn standalone(t: &Trial) -> Result<()> {
    t.apply(&t.egress(t.name))?;
    t.ask_from_pod(&cluster_url(t.name))?.answer("server")?;
    t.wait_true("Service", &format!("default/{}", t.name), "TailscaleProxyReady").map(drop)
}

pub fn on_a_group(t: &Trial) -> Result<()> {
    start_on_a_group(t, 2)
}

/// Starts a group with one Service, named after the scenario, and waits until every replica carries its traffic.
pub fn start_on_a_group(t: &Trial, replicas: u8) -> Result<()> {
    t.group(json!({"type": "egress", "replicas": replicas}))?;
    t.apply(&t.on_group(t.egress(t.name)))?;
    t.wait("Service", &format!("default/{}", t.name), |service| {
        use tailkeeper_sandbox::ObjectExt;
        service.condition("TailscaleEgressSvcReady")["reason"] == "ReadyToRouteTraffic"
    })?;
    t.ask_from_pod(&cluster_url(t.name))?.answers("server", 20).map(drop)
}

pub fn by_tailnet_name(t: &Trial) -> Result<()> {
    let mut requests = t.ask_from_pod(&format!("http://{}./", t.server.name))?;
    requests.refusal("")?;
    t.apply(&t.egress(t.name))?;
    let image = json!({"repo": Image::Nameserver.repository(), "tag": Image::Nameserver.tag()});
    t.apply(&resource(
        "DNSConfig",
        t.name,
        json!({"nameserver": {"image": image, "service": {"clusterIP": NAMESERVER}}}),
    ))?;
    requests.answer("server")?;
    t.wait_true("DNSConfig", t.name, "NameserverReady").map(drop)
}
