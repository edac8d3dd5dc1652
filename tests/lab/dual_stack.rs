//! Egress on a group where Pods have both IP families, or IPv6 alone.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{Shape, run},
};

use crate::{
    egress,
    objects::{annotated, cluster_url},
    trial::Trial,
};

const GATE: &str = "tailscale.com/egress-services";
/// A front picks either replica, so this many answers in a row have all but surely come through both.
const IN_A_ROW: usize = 20;

pub fn egress(t: &Trial) -> Result<()> {
    t.say(&format!("on a cluster that is {}", t.shape.name()));
    t.ask_from_pod(&cluster_url(t.name))?.refusal("")?;
    egress::start_on_a_group(t, 2)?;

    let cluster_ips = cluster_ips(t, t.name)?;
    let are_ipv6: Vec<bool> = cluster_ips.iter().map(IpAddr::is_ipv6).collect();
    let expected: &[bool] = if t.shape == Shape::DualStack { &[false, true] } else { &[true] };
    ensure!(are_ipv6 == expected, "the front has the cluster IPs {cluster_ips:?}");
    for ip in &cluster_ips {
        let outcome = t.ask_from_pod(&url(*ip))?.answers("server", IN_A_ROW)?;
        let peer: IpAddr = outcome.peer.context("the server names no peer")?.parse()?;
        ensure!(peer.is_ipv6() == ip.is_ipv6(), "a request to {ip} reached the server from {peer}");
    }

    replaced_pod_carries_all(t, &cluster_ips)?;
    target_with_one_address(t)
}

fn replaced_pod_carries_all(t: &Trial, cluster_ips: &[IpAddr]) -> Result<()> {
    let name = format!("{}-1", t.name);
    let old = t.cluster.get("Pod", &name)?.context("the group has no second Pod")?;

    // While the operator's probes are refused, the new Pod must stay behind its gate.
    edit_probe_filter(t, "--insert")?;
    t.cluster.delete("Pod", &name)?;
    t.wait("ProxyGroup", t.name, |group| group.condition("Ready")["reason"] == "ProbeFailed")?;
    let new = t.cluster.get("Pod", &name)?.context("the Pod was not replaced")?;
    ensure!(new.uid() != old.uid() && new.condition(GATE)["status"] != "True", "no new Pod waits behind its gate");
    edit_probe_filter(t, "--delete")?;
    t.wait_true("Pod", &name, GATE)?;
    t.wait_true("Pod", &name, "Ready")?;

    // The Pod's own ports show that it is this one that forwards.
    let match_port = front(t, t.name)?["spec"]["ports"][0]["targetPort"].as_u64().context("no match port")?;
    for entry in new["status"]["podIPs"].items() {
        let address = SocketAddr::new(entry["ip"].text().parse()?, match_port.try_into()?);
        t.ask_from_pod(&format!("http://{address}/"))?.answer("server")?;
        let lists_it = |slice: &Value| slice["endpoints"].items().iter().any(|it| it["addresses"][0] == entry["ip"]);
        let labels = format!("tailscale.com/parent-resource={}", t.name);
        t.cluster.wait_list("EndpointSlice", &labels, &mut |slices| slices.iter().any(lists_it))?;
    }
    for ip in cluster_ips {
        t.ask_from_pod(&url(*ip))?.answers("server", IN_A_ROW)?;
    }
    Ok(())
}

/// Edits the rule that refuses other Pods the proxies' health port. The kubelet's probes are not forwarded, and pass.
fn edit_probe_filter(t: &Trial, verb: &str) -> Result<()> {
    for program in ["iptables", "ip6tables"] {
        let rule = ["FORWARD", "-p", "tcp", "--dport", "9002", "-j", "REJECT", "--reject-with", "tcp-reset"];
        run(t.command(program).args(["--wait", verb]).args(rule))?;
    }
    Ok(())
}

/// A proxy does not translate between families, so a target that is an address is reached only in its own.
fn target_with_one_address(t: &Trial) -> Result<()> {
    let ipv6: IpAddr = run(t.server.command("tailscale").args(["ip", "-6"]))?.parse()?;
    for (name, target) in [("to-ipv4", t.server.address), ("to-ipv6", ipv6)] {
        let mut service = t.egress(name);
        service["metadata"]["annotations"] = json!({});
        t.apply(&t.on_group(annotated(service, "tailscale.com/tailnet-ip", &target.to_string())))?;
        let key = format!("default/{name}");
        t.wait_true("Service", &key, "TailscaleEgressSvcReady")?;

        let cluster_ips = cluster_ips(t, name)?;
        let is_reachable = cluster_ips.iter().any(|ip| ip.is_ipv6() == target.is_ipv6());
        if is_reachable {
            t.ask_from_pod(&cluster_url(name))?.answers("server", IN_A_ROW)?;
        }
        for ip in cluster_ips.into_iter().filter(|ip| ip.is_ipv6() != target.is_ipv6()) {
            t.ask_from_pod(&url(ip))?.refused_with("connection refused")?;
        }
        let health = if is_reachable { "Ready" } else { "TargetFamilyMissing" };
        t.wait("Service", &key, |service| service["metadata"]["annotations"]["tailkeeper.dev/health"] == health)?;
    }
    Ok(())
}

fn front(t: &Trial, service: &str) -> Result<Value> {
    let labels = format!("tailscale.com/parent-resource={service},tailscale.com/parent-resource-type=svc");
    t.cluster.list("Service", &labels)?.pop().with_context(|| format!("Service {service} has no front"))
}

fn cluster_ips(t: &Trial, service: &str) -> Result<Vec<IpAddr>> {
    Ok(serde_json::from_value(front(t, service)?["spec"]["clusterIPs"].take())?)
}

fn url(ip: IpAddr) -> String {
    format!("http://{}/", SocketAddr::new(ip, 80))
}
