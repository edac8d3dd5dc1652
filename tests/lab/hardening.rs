//! Hardened mode is switched on and off under traffic.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{Lab, PROXY_CLASS, run},
};

use crate::{
    egress,
    objects::{cluster_url, resource},
    trial::Trial,
};

const PROXIES: &str = "tailscale.com/managed=true";
const PODS: usize = 6;

pub fn on_and_off(t: &Trial) -> Result<()> {
    t.apply(&Lab::web_pod(t.name, &["serve", t.name]))?;
    let (backend, mut ingress) = (t.apply(&t.exposed("hardening-tcp"))?, t.ingress("/"));
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] = backend.name().into();
    t.apply(&ingress)?;
    t.apply(&t.egress("hardening-alone"))?;
    t.apply(&resource("PeerRelay", t.name, json!({"proxyClass": PROXY_CLASS})))?;
    egress::start_on_a_group(t, 2)?;
    let before = devices(t, false)?;

    t.prepare_own_namespace()?;
    let on = "upgrade tailkeeper deploy/chart --reuse-values --set proxyConfig.hardened=true,oauth.clientId=,oauth.clientSecret=";
    for (helm, is_hardened) in [(on, true), ("rollback tailkeeper", false)] {
        let mut requests = t.ask_from_pod(&cluster_url(t.name))?;
        let steady = requests.answers("server", 20)?.sent;
        let outcomes = requests.during(|| {
            run(&mut t.in_checkout(&format!("helm {helm} -n tailscale --wait")))?;
            ensure!(devices(t, is_hardened)? == before, "a device has changed");
            Ok(())
        })?;
        let lost = Vec::from_iter(outcomes.iter().filter(|it| it.sent > steady).filter_map(|it| it.error.as_ref()));
        ensure!(lost.is_empty(), "the egress group lost {} requests: {}", lost.len(), lost[0]);
        t.say(&format!("hardened={is_hardened}: the egress group lost none of {} requests", outcomes.len()));
        t.say(&footprints(&before)?);
    }
    Ok(())
}

/// Waits until every proxy is ready in this mode and carries traffic, and gives each one's device.
fn devices(t: &Trial, is_hardened: bool) -> Result<BTreeMap<String, String>> {
    let is_up = |pod: &Value| {
        pod["metadata"]["annotations"]["tailkeeper.dev/hardened"].is_string() == is_hardened
            && pod.condition("Ready")["status"] == "True"
    };
    let pods = t.cluster.wait_list("Pod", PROXIES, &mut |pods| pods.len() == PODS && pods.iter().all(is_up))?;
    t.laptop.ask(&format!("https://{}/", t.domain()))?.answer(t.name)?;
    t.laptop.ask(&format!("http://hardening-tcp.{}/", t.suffix()))?.answer(t.name)?;
    t.ask_from_pod(&cluster_url("hardening-alone"))?.answer("server")?;
    let device = |pod: &Value| {
        let state = t.wait("Secret", pod.name(), |state| state.data("device_id").is_some())?;
        Ok((pod.name().to_owned(), state.data("device_id").unwrap_or_default()))
    };
    pods.iter().map(device).collect()
}

/// The memory of each proxy's processes, and the CPU that they have used since they started.
fn footprints(pods: &BTreeMap<String, String>) -> Result<String> {
    let uptime: f64 = fs::read_to_string("/proc/uptime")?.split(' ').next().context("no uptime")?.parse()?;
    let mut used = BTreeMap::<&str, [f64; 3]>::new();
    for process in fs::read_dir("/proc")?.flatten() {
        let read = |file: &str| fs::read_to_string(process.path().join(file)).unwrap_or_default();
        let (variables, status, stat) = (read("environ"), read("status"), read("stat"));
        let Some(pod) = pods.keys().find(|pod| variables.contains(&format!("\0POD_NAME={pod}\0"))) else { continue };
        let mebibytes = |name: &str| {
            let amount = status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB"));
            amount.and_then(|it| it.parse().ok()).unwrap_or(0.0) / 1024.0
        };
        let seconds = |field: usize| stat.split(' ').nth(field).and_then(|it| it.parse().ok()).unwrap_or(0.0) / 100.0;
        let millicores = 1000.0 * (seconds(13) + seconds(14)) / (uptime - seconds(21));
        let sums = used.entry(pod).or_default();
        *sums = [sums[0] + mebibytes("RssAnon:"), sums[1] + mebibytes("RssFile:"), sums[2] + millicores];
    }
    let line =
        |(pod, [own, mapped, cpu]): (&str, [f64; 3])| format!("{pod}: {own:.0} MiB, {mapped:.0} mapped, {cpu:.0}m\n");
    Ok(used.into_iter().map(line).collect())
}
