//! The pages on serving apps. Each leaves its Ingresses and the ProxyGroup `edge` to the next.

use anyhow::{Result, ensure};
use serde_json::json;
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{FIRST_NODE, Image},
};

use super::reader::{Page, Reader, ensure_shows, page};
use crate::{inbound::USER, objects::is_healthy};

pub const INGRESS: Page = page!("docs/ingress.md");
pub const ACCESS: Page = page!("docs/access.md");
pub const HIGH_AVAILABILITY: Page = page!("docs/ingress-ha.md");
pub const PROXIES: Page = page!("docs/proxies.md");
pub const IDENTITY: Page = page!("docs/identity.md");
pub const GATEWAY: Page = page!("docs/gateway-api.md");
pub const OWN_DOMAINS: Page = page!("docs/own-domains.md");

fn answers(r: &Reader, host: &str, path: &str, app: &str) -> Result<()> {
    let url = format!("https://{host}.{}{path}", r.t.suffix());
    r.t.laptop.ask(&url)?.answer(&format!("{app} {path} {USER}"))?;
    Ok(())
}

pub fn standalone(r: &Reader) -> Result<()> {
    const HTTPS: &str = "Serve HTTPS with an Ingress";
    r.start_app("wiki", &[80])?;
    r.start_app("wiki-api", &[8080])?;
    r.apply(INGRESS, HTTPS)?;
    ensure_shows(&r.follow(INGRESS, HTTPS)?, &format!("wiki / {USER}"))?;
    answers(r, "wiki", "/api", "wiki-api")?;

    const ANY_PORT: &str = "Expose any port with a Service";
    r.start_app("postgres", &[80])?;
    r.apply(INGRESS, ANY_PORT)?;
    ensure_shows(&r.follow(INGRESS, ANY_PORT)?, &format!("orders-db.{}", r.t.suffix()))?;
    r.delete(INGRESS, ANY_PORT)?;

    const FUNNEL: &str = "Open an app to the internet with Funnel";
    r.start_app("payments", &[8080])?;
    r.apply(INGRESS, FUNNEL)?;
    answers(r, "hooks", "/hooks", "payments")?;
    ensure_shows(&r.quote(INGRESS, "tailkeeper status")?, "PUBLIC through Funnel")?;
    r.follow_with(ACCESS, "App capabilities", &[("ingress payroll", "ingress wiki")])?;
    r.delete(INGRESS, FUNNEL)
}

pub fn with_a_class(r: &Reader) -> Result<()> {
    const CLASS: &str = "Set resources, placement and image";
    const IMAGE: &str = "registry.example.com/tailscale/tailscale:v1.104.7";
    r.t.tag_image(Image::Proxy, IMAGE)?;
    r.shell(&format!("kubectl label node {FIRST_NODE} pool=edge"))?;
    r.apply(PROXIES, CLASS)?;
    let container = json!({"tailscaleContainer": {"imagePullPolicy": "IfNotPresent"}});
    r.t.cluster.patch("ProxyClass", "production", &json!({"spec": {"statefulSet": {"pod": container}}}))?;
    r.follow(PROXIES, CLASS)?;

    let workloads = r.t.cluster.list("StatefulSet", "tailscale.com/parent-resource=wiki")?;
    ensure!(workloads.len() == 1, "the Ingress has {} StatefulSets", workloads.len());
    r.t.wait("Pod", &format!("{}-0", workloads[0].name()), |pod| {
        pod["spec"]["containers"][0]["image"] == IMAGE && pod.condition("Ready")["status"] == "True"
    })?;
    answers(r, "wiki", "/", "wiki")
}

pub fn on_a_group(r: &Reader) -> Result<()> {
    const CREATE: &str = "Create a ProxyGroup and use it";
    r.start_app("shop", &[80])?;
    r.apply(HIGH_AVAILABILITY, CREATE)?;
    ensure_shows(&r.follow(HIGH_AVAILABILITY, CREATE)?, &format!("shop / {USER}"))?;

    r.follow(HIGH_AVAILABILITY, "Move an existing app to a ProxyGroup")?;
    r.t.wait_for_devices(0, |device| device.name.starts_with("wiki."))?;
    r.t.wait("Ingress", "default/wiki", is_healthy)?;
    answers(r, "wiki", "/", "wiki")?;

    r.follow(PROXIES, "Run proxies without privilege")?;
    r.follow(PROXIES, "Upgrade Tailscale")?;
    r.follow_with(PROXIES, "How Pods are replaced", &[("NAME", "edge")])?;
    r.follow(IDENTITY, "Suspend an object")?;
    r.t.wait_true("ProxyGroup", "edge", "Ready")?;
    answers(r, "shop", "/", "shop")
}

pub fn behind_a_gateway(r: &Reader) -> Result<()> {
    r.t.install_gateway_api()?;
    r.follow(super::installation::INSTALL, "Upgrade")?;

    const SHARED: &str = "Serve HTTPS and SSH under one name";
    r.start_app("forge", &[80, 22])?;
    r.apply(GATEWAY, SHARED)?;
    ensure_shows(&r.follow(GATEWAY, SHARED)?, &format!("forge / {USER}"))?;
    r.t.laptop.ask(&format!("http://git.{}:22/ssh", r.t.suffix()))?.answer("forge /ssh")?;

    // The scenario `own-domain` goes on from here, with Traefik.
    ensure_shows(&r.follow(OWN_DOMAINS, "With a controller of your own")?, "\n100.")?;
    r.shell("kubectl delete -f examples/own-domain/gateway.yaml")?;
    Ok(())
}
