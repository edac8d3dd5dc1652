//! The pages on egress, routers, relays, the Kubernetes API and further tailnets.

use anyhow::Result;
use serde_json::json;
use tailkeeper_sandbox::lab::{Image, LOGIN_HOST, Lab, NAMESERVER, PROXY_CLASS};

use super::installation::set_value;
use super::reader::{Page, Reader, ensure_shows, page};
use crate::{inbound::USER, objects::cluster_url};

pub const EGRESS: Page = page!("docs/egress.md");
pub const CONNECTOR: Page = page!("docs/connector.md");
pub const API_SERVER: Page = page!("docs/api-server-proxy.md");
pub const TAILNETS: Page = page!("docs/tailnets.md");

pub fn egress(r: &Reader) -> Result<()> {
    const STANDALONE: &str = "With a standalone proxy";
    const ON_A_GROUP: &str = "On a ProxyGroup";
    const NAMES: &str = "Use tailnet names in the cluster";
    let targets = [r.t.join("orders-db")?, r.t.join("reports-db")?];
    r.t.apply(&Lab::web_pod("client", &["pause"]))?;
    r.t.wait_true("Pod", "default/client", "Ready")?;

    r.apply(EGRESS, STANDALONE)?;
    r.follow(EGRESS, STANDALONE)?;
    r.t.ask_from_pod(&cluster_url("orders-db"))?.answer("orders-db")?;

    r.apply(EGRESS, ON_A_GROUP)?;
    ensure_shows(&r.follow(EGRESS, ON_A_GROUP)?, &targets[1].name)?;

    // The lab's cluster DNS forwards the zone to a fixed address.
    let image = json!({"repo": Image::Nameserver.repository(), "tag": Image::Nameserver.tag()});
    let nameserver = format!("nameserver: {}", json!({"image": image, "service": {"clusterIP": NAMESERVER}}));
    r.apply_with(EGRESS, NAMES, &[("nameserver: {}", &nameserver)])?;
    ensure_shows(&r.follow(EGRESS, NAMES)?, NAMESERVER)?;
    r.t.ask_from_pod(&format!("http://{}./", targets[0].name))?.answer("orders-db")?;

    for heading in [NAMES, ON_A_GROUP, STANDALONE] {
        r.delete(EGRESS, heading)?;
    }
    Ok(())
}

pub fn routers_and_relays(r: &Reader) -> Result<()> {
    let with_class = format!("spec:\n  proxyClass: {PROXY_CLASS}\n");
    const SUBNET: &str = "Route a subnet";
    r.apply_with(CONNECTOR, SUBNET, &[("spec:\n", &with_class)])?;
    r.follow(CONNECTOR, SUBNET)?;
    r.t.wait_for_devices(2, |device| device.advertised_routes == ["10.40.0.0/14"])?;
    r.delete(CONNECTOR, SUBNET)?;

    const RELAY: &str = "Run a peer relay";
    r.apply_with(CONNECTOR, RELAY, &[("spec:\n", &with_class)])?;
    // This stands in for the cloud's load balancers.
    for ordinal in 0..2 {
        let service = format!("peerrelay-relay-{ordinal}");
        r.t.wait("Service", &service, |_| true)?;
        let status = json!({"loadBalancer": {"ingress": [{"ip": format!("203.0.113.1{ordinal}")}]}});
        r.t.cluster.patch_status("Service", &service, &status)?;
    }
    ensure_shows(&r.follow(CONNECTOR, RELAY)?, "203.0.113.10")?;
    r.delete(CONNECTOR, RELAY)
}

pub fn api_server(r: &Reader) -> Result<()> {
    const CREATE: &str = "Create the proxy";
    set_value(r, "apiServerProxyConfig.allowImpersonation=true")?;
    r.apply(API_SERVER, CREATE)?;
    r.follow(API_SERVER, CREATE)?;
    r.t.laptop.ask(&format!("https://my-cluster.{}/version", r.t.suffix()))?.answers("{", 10)?;
    r.shell("kubectl create namespace shop")?;
    ensure_shows(&r.follow(API_SERVER, "Let people in")?, USER)?;
    r.delete(API_SERVER, CREATE)?;

    set_value(r, "apiServerProxyConfig.mode=true")?;
    r.t.laptop.ask(&format!("https://tailscale-operator.{}/version", r.t.suffix()))?.answers("{", 10)?;
    // The command changes the current context, so it gets a kubeconfig of its own.
    let configure = "tailscale configure kubeconfig tailscale-operator";
    let and_try = format!("export KUBECONFIG=~/tailnet.yaml; {configure}; kubectl auth whoami");
    let output = r.follow_with(API_SERVER, "On the operator's device", &[(configure, &and_try)])?;
    ensure_shows(&output, "APIServerProxy tailkeeper-api-proxy")?;
    ensure_shows(&output, USER)
}

/// The lab has one tailnet, which plays the second too.
pub fn further_tailnet(r: &Reader) -> Result<()> {
    const ADD: &str = "Add a tailnet";
    let at_the_lab = format!("  loginUrl: https://{LOGIN_HOST}\n  credentials:");
    r.apply_with(TAILNETS, ADD, &[("  credentials:", &at_the_lab)])?;
    r.follow(TAILNETS, ADD)?;
    r.delete(TAILNETS, ADD)
}
