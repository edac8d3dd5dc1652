//! The quickstart, from its third step on, and the README's shorter way.

use anyhow::{Context, Result, ensure};
use tailkeeper_sandbox::lab::Image;

use super::reader::{Page, Reader, ensure_shows, page};
use crate::{guide, inbound::USER};

pub const TUTORIAL: Page = page!("docs/tutorial.md");
pub const README: Page = page!("README.md");
const APP: &str = "docker.io/traefik/whoami:v1.11";

/// The lab's chart values name a CA, which must be there first, and a ProxyClass.
fn installing(r: &Reader, install: impl FnOnce() -> Result<String>) -> Result<()> {
    r.shell("kubectl create namespace tailscale")?;
    r.t.add_ca("tailscale")?;
    install()?;
    r.t.add_proxy_class()
}

pub fn quickstart(r: &Reader) -> Result<()> {
    r.t.tag_image(Image::Web, APP)?;
    installing(r, || r.follow(TUTORIAL, "3. Install the operator"))?;

    ensure_shows(&r.follow(TUTORIAL, "4. Put an app on the tailnet")?, USER)?;
    let denial = r.follow(TUTORIAL, "5. Make a mistake").err().context("the mistake was admitted")?;
    for line in guide::blocks(TUTORIAL.text, "5. Make a mistake", "text").concat().lines() {
        ensure_shows(&format!("{denial:#}"), line)?;
    }
    let status = r.follow(TUTORIAL, "6. Break the app")?;
    for line in guide::blocks(TUTORIAL.text, "6. Break the app", "text").concat().lines() {
        ensure_shows(&status, line)?;
    }
    r.follow(TUTORIAL, "7. Clean up")?;
    ensure!(r.t.cluster.list("Secret", "tailscale.com/parent-resource=hello")?.is_empty(), "the proxy's state is left");
    Ok(())
}

pub fn readme(r: &Reader) -> Result<()> {
    let blocks = guide::blocks(README.text, "tailkeeper", "sh");
    let commands = &blocks[0][blocks[0].find("helm install").context("the README has no helm install")?..];
    let install = &commands[..commands.find("kubectl").context("the README starts no app")?];
    ensure_shows(super::installation::INSTALL.text, install)?;
    installing(r, || r.shell(commands))?;

    r.apply(README, "tailkeeper")?;
    let address = format!("hello.{}", r.t.suffix());
    ensure_shows(&r.t.laptop.ask(&format!("https://{address}/"))?.answer("")?.body, USER)?;
    ensure_shows(&r.quote(README, "kubectl get ingress hello")?, &address)
}
