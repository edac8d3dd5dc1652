//! Two devices with no direct path talk through a PeerRelay. The scenario plays the cloud's load balancer.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, PolicyRule,
    lab::{Host, PROXY_CLASS, Rejection, Requests},
};

use crate::{
    objects::resource,
    peers::{peer, wait_for_peer},
    trial::Trial,
};

const CALLER: &str = "relay-caller";
const CALLEE: &str = "relay-callee";
const TAG: &str = "tag:peer-relay";
/// kube-proxy leads an address to its Service once the status has it.
const LOAD_BALANCERS: [&str; 2] = ["203.0.113.10", "203.0.113.11"];
const LOAD_BALANCER_RANGE: &str = "203.0.113.10/31";
const DEFAULT_PORT: u16 = 41641;
const OTHER_PORT: u16 = 6969;

/// Two hosts that reach neither each other nor any Pod, but only the control server and the load balancers.
struct Pair<'a> {
    t: &'a Trial<'a>,
    caller: Host,
    callee: Host,
    _no_stun: Vec<Rejection<'a>>,
}

impl<'a> Pair<'a> {
    fn join(t: &'a Trial) -> Result<Self> {
        let (caller, callee) = (t.join(CALLER)?, t.join(CALLEE)?);
        let mut no_stun = Vec::new();
        for (hostname, host) in [(CALLER, &caller), (CALLEE, &callee)] {
            host.reach_only(LOAD_BALANCER_RANGE)?;
            // tailscaled can take a very quick STUN reply for a failure to send. It then forgets its paths, and needs
            // DERP to find them again.
            no_stun.push(t.reject(&["--source", &host.link_address()?, "--destination-port", "3478"])?);
            // Tailscale's control server derives the second grant from the first.
            let capability = "tailscale.com/cap/relay";
            t.add_to_policy(PolicyRule::Grant { from: hostname.into(), to: TAG.into(), capability })?;
            let capability = "tailscale.com/cap/relay-target";
            t.add_to_policy(PolicyRule::Grant { from: TAG.into(), to: hostname.into(), capability })?;
        }
        Ok(Self { t, caller, callee, _no_stun: no_stun })
    }

    fn ask(&self) -> Result<Requests> {
        self.caller.ask(&format!("http://{}/", self.callee.address))
    }

    fn cut_off_derp(&self) -> Result<[Rejection<'a>; 2]> {
        let cut = |host: &Host| self.t.reject(&["--source", &host.link_address()?, "--destination-port", "443"]);
        Ok([cut(&self.caller)?, cut(&self.callee)?])
    }

    fn depends_on_derp(&self) -> Result<()> {
        self.ask()?.answers(CALLEE, 10)?;
        let callee = peer(&self.caller, CALLEE)?;
        ensure!(callee["CurAddr"] == "" && callee["PeerRelay"] == "", "there is a path besides DERP: {callee}");
        let _cut = self.cut_off_derp()?;
        self.ask()?.failures(20)?;
        Ok(())
    }

    /// Checks that both hosts come to use one of these load balancers, and then need no DERP.
    fn talks_through(&self, addresses: &[&str], port: u16) -> Result<()> {
        let endpoints: Vec<_> = addresses.iter().map(|address| format!("{address}:{port}:vni:")).collect();
        let is_relayed = |peer: &Value| endpoints.iter().any(|it| peer["PeerRelay"].text().starts_with(it));
        let started = Instant::now();
        // A device looks for a better path only while it has something to send.
        self.ask()?.during(|| {
            wait_for_peer(&self.callee, CALLER, "be relayed", is_relayed)?;
            let callee = wait_for_peer(&self.caller, CALLEE, "be relayed", is_relayed)?;
            self.t.say(&format!("relayed by {} after {:.0?}", callee["PeerRelay"].text(), started.elapsed()));
            Ok(())
        })?;

        let _cut = self.cut_off_derp()?;
        self.ask()?.answers(CALLEE, 50).context("with DERP out of reach")?;
        let callee = peer(&self.caller, CALLEE)?;
        ensure!(callee["CurAddr"] == "" && is_relayed(&callee), "the requests took another path: {callee}");
        Ok(())
    }
}

pub fn carries_traffic(t: &Trial) -> Result<()> {
    let pair = Pair::join(t)?;
    t.apply(&resource("PeerRelay", t.name, json!({"replicas": 2, "tags": [TAG], "proxyClass": PROXY_CLASS})))?;
    let devices = [device_of(t, 0)?, device_of(t, 1)?];
    t.wait("PeerRelay", t.name, |relay| relay.condition("Ready")["reason"] == "LoadBalancerPending")?;
    pair.caller.reconnect()?;
    pair.callee.reconnect()?;
    pair.depends_on_derp().context("while the relays have no address")?;

    for (ordinal, address) in LOAD_BALANCERS.iter().enumerate() {
        let status = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
        t.cluster.patch_status("Service", &replica(t, ordinal), &status)?;
    }
    t.wait_true("PeerRelay", t.name, "Ready")?;
    pair.talks_through(&LOAD_BALANCERS, DEFAULT_PORT)?;

    t.cluster.patch("PeerRelay", t.name, &json!({"spec": {"replicas": 1}}))?;
    wait_until_removed(t, 1, &devices[1])?;
    t.wait("StatefulSet", &format!("peerrelay-{}", t.name), is_rolled_out)?;
    let pod = t.wait_true("Pod", &replica(t, 0), "Ready")?;
    // A new port tells a new session from the one that a host may still remember.
    t.cluster.patch("PeerRelay", t.name, &json!({"spec": {"service": {"port": OTHER_PORT}}}))?;
    pair.talks_through(&LOAD_BALANCERS[..1], OTHER_PORT).context("after scaling down")?;
    ensure!(device_of(t, 0)? == devices[0], "the relay that stays has a new device");
    ensure!(t.wait_true("Pod", pod.name(), "Ready")?.uid() == pod.uid(), "the new port restarted the relay");

    let _cut = pair.cut_off_derp()?;
    t.cluster.patch("PeerRelay", t.name, &json!({"spec": {"replicas": 0}}))?;
    wait_until_removed(t, 0, &devices[0])?;
    pair.ask()?.failures(20).context("with neither a relay nor DERP")?;
    Ok(())
}

/// The name of a replica's Pod, Service and state Secret.
fn replica(t: &Trial, ordinal: usize) -> String {
    format!("peerrelay-{}-{ordinal}", t.name)
}

/// Waits until a replica has logged in, and gives its device's ID.
fn device_of(t: &Trial, ordinal: usize) -> Result<String> {
    let secret = t.wait("Secret", &replica(t, ordinal), |secret| secret.data("device_id").is_some())?;
    secret.data("device_id").context("the relay has no device")
}

fn is_rolled_out(stateful_set: &Value) -> bool {
    let status = &stateful_set["status"];
    status["observedGeneration"] == stateful_set["metadata"]["generation"]
        && status["currentRevision"] == status["updateRevision"]
}

fn wait_until_removed(t: &Trial, ordinal: usize, device: &str) -> Result<()> {
    t.wait_deleted(device)?;
    for kind in ["Pod", "Service", "Secret"] {
        let name = replica(t, ordinal);
        t.cluster.wait(kind, &name, &mut |it| it.is_none()).with_context(|| format!("{kind} {name} stays"))?;
    }
    Ok(())
}
