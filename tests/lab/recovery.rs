//! Traffic comes back after a key expires, and goes on while the operator changes leader.

use anyhow::{Context, Result, ensure};
use tailkeeper_sandbox::ObjectExt;

use crate::{egress, objects::cluster_url, trial::Trial};

pub fn key_expiry(t: &Trial) -> Result<()> {
    egress::start_on_a_group(t, 1)?;
    let state = format!("{}-0", t.name);
    let old = t.cluster.get("Secret", &state)?.and_then(|secret| secret.data("device_id")).context("no device ID")?;
    t.expire_device(&old)?;
    t.wait("Secret", &state, |secret| secret.data("device_id").is_some_and(|id| id != old))?;
    t.ask_from_pod(&cluster_url(t.name))?.answers("server", 20)?;
    t.wait_true("ProxyGroup", t.name, "ProxyGroupReady").map(drop)
}

pub fn failover(t: &Trial) -> Result<()> {
    t.backend()?;
    t.apply(&t.exposed(t.name))?;
    let mut requests = t.laptop.ask(&format!("http://{}/", t.domain()))?;
    let steady = requests.answers(t.name, 20)?.sent;

    let holder = |lease: &serde_json::Value| lease["spec"]["holderIdentity"].text().to_owned();
    let leader = holder(&t.cluster.get("Lease", "tailkeeper")?.context("there is no Lease")?);
    let pods = t.cluster.list("Pod", "app.kubernetes.io/name=tailkeeper")?;
    let pod = pods.iter().find(|pod| leader.starts_with(pod.name())).with_context(|| format!("no Pod is {leader}"))?;
    let outcomes = requests.during(|| {
        t.freeze(&pod.key())?;
        t.wait("Lease", "tailkeeper", |lease| !holder(lease).is_empty() && !holder(lease).starts_with(pod.name()))?;
        t.apply(&t.exposed("after-failover"))?;
        t.laptop.ask(&format!("http://after-failover.{}/", t.suffix()))?.answer(t.name).map(drop)
    })?;
    let lost: Vec<_> = outcomes.iter().filter(|it| it.sent > steady).filter_map(|it| it.error.as_ref()).collect();
    ensure!(lost.is_empty(), "a running proxy lost {} requests: {}", lost.len(), lost[0]);
    Ok(())
}
