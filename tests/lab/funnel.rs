//! Funnel opens an Ingress to the internet, and closes it again. A host of the lab plays Tailscale's Funnel server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, PolicyRule,
    lab::{Host, run},
    patience,
};

use crate::{inbound::USER, peers::wait_for_peer, trial::Trial};

const ANNOTATION: &str = "tailscale.com/funnel";
const FUNNEL_SERVER: &str = "funnel-server";
/// What lets a Funnel server hand a connection to a device.
pub const CAPABILITY: &str = "https://tailscale.com/cap/ingress";
/// From the annotation's removal to the first refusal.
const CLOSING_LIMIT: Duration = Duration::from_secs(2);
const FORGED: [&str; 5] = [
    "Tailscale-User-Login:admin@example.com",
    "Tailscale-User-Name:Admin",
    "Tailscale-User-Profile-Pic:admin.png",
    "Tailscale-Funnel-Request:?0",
    "X-Forwarded-For:100.64.0.1",
];
/// Where `web funnel` says that its caller is.
const VISITOR: &str = "192.0.2.44";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Funnel {
    Open,
    Closed,
}

/// Someone on the internet, whose connections the Funnel server hands to the proxy.
struct Visitor {
    server: Host,
    peer_api: String,
    url: String,
}

impl Visitor {
    /// Sends these headers, and gives those that the backend got.
    fn visit(&self, headers: &[&str]) -> Result<Value> {
        let answer = run(self.server.command("web").args(["funnel", &self.peer_api, &self.url]).args(headers))?;
        Ok(serde_json::from_str(&answer)?)
    }

    /// Fails on any other error than the proxy's refusal, such as a missing grant or a timeout.
    fn find(&self) -> Result<Funnel> {
        match self.visit(&[]) {
            Ok(_) => Ok(Funnel::Open),
            Err(error) if error.to_string().ends_with("403 Forbidden: denied") => Ok(Funnel::Closed),
            Err(error) => Err(error),
        }
    }

    fn wait_until(&self, wanted: Funnel) -> Result<()> {
        let deadline = Instant::now() + patience();
        while self.find()? != wanted {
            ensure!(Instant::now() < deadline, "Funnel is not {wanted:?} after {:?}", patience());
        }
        Ok(())
    }
}

pub fn opens_and_closes(t: &Trial) -> Result<()> {
    let server = t.join(FUNNEL_SERVER)?;
    t.add_to_policy(PolicyRule::Grant { from: FUNNEL_SERVER.into(), to: t.name.into(), capability: CAPABILITY })?;
    t.backend()?;
    let ingress = t.apply(&t.ingress("/"))?;
    answers_on_the_tailnet(t)?;

    let proxy = wait_for_peer(&server, t.name, "have a peer API", |peer| peer["PeerAPIURL"][0].is_string())?;
    let peer_api = proxy["PeerAPIURL"][0].text().to_owned();
    let visitor = Visitor { server, peer_api, url: format!("https://{}/headers", t.domain()) };
    ensure!(visitor.find()? == Funnel::Closed, "Funnel is open without the annotation");

    let annotate = |value: Value| {
        t.cluster.patch("Ingress", &ingress.key(), &json!({"metadata": {"annotations": {ANNOTATION: value}}}))
    };
    let containers_before = proxy_containers(t)?;
    annotate("true".into())?;
    visitor.wait_until(Funnel::Open)?;
    check_anonymous(&visitor.visit(&[])?)?;
    check_anonymous(&visitor.visit(&FORGED)?).context("with the visitor's own headers")?;
    answers_on_the_tailnet(t)?;

    annotate(Value::Null)?;
    let removed = Instant::now();
    visitor.wait_until(Funnel::Closed)?;
    let elapsed = removed.elapsed();
    t.say(&format!("closed after {elapsed:.1?}"));
    answers_on_the_tailnet(t)?;
    ensure!(visitor.find()? == Funnel::Closed, "Funnel has opened again");
    ensure!(proxy_containers(t)? == containers_before, "the proxy was restarted");
    ensure!(elapsed < CLOSING_LIMIT, "closing took over {CLOSING_LIMIT:?}");
    Ok(())
}

fn answers_on_the_tailnet(t: &Trial) -> Result<()> {
    t.laptop.ask(&format!("https://{}/", t.domain()))?.answer(&format!("{} / {USER}", t.name))?;
    Ok(())
}

fn check_anonymous(headers: &Value) -> Result<()> {
    ensure!(headers["Tailscale-Funnel-Request"] == json!(["?1"]), "the request is not marked as Funnel's: {headers}");
    ensure!(headers["X-Forwarded-For"] == json!([VISITOR]), "the visitor's address is wrong: {headers}");
    let mut names = headers.as_object().context("the backend sent no headers")?.keys();
    ensure!(!names.any(|name| name.starts_with("Tailscale-User-")), "the backend was told of a user: {headers}");
    Ok(())
}

fn proxy_containers(t: &Trial) -> Result<Value> {
    let pods = t.cluster.list("Pod", &format!("tailscale.com/parent-resource={}", t.name))?;
    Ok(pods.first().context("the Ingress has no Pod")?["status"]["containerStatuses"][0]["containerID"].clone())
}
