//! The real containerboot in Pods that tailkeeper made, each beside a simulated twin.

use anyhow::{Result, ensure};
use regex::Regex;
use serde_json::Value;
use tailkeeper_sandbox::{ObjectExt, Official, Sandbox};

use crate::harness::{World, dedicated_with, operator};

/// For each side: `{}` is `real` or `twin`.
const OBJECTS: &str = r#"
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: {}-out}, spec: {type: egress, replicas: 1}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: {}-in}, spec: {type: ingress, replicas: 1}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: {}-router}, spec: {subnetRouter: {advertiseRoutes: [192.0.2.0/24]}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: PeerRelay, metadata: {name: {}-relay}, spec: {replicas: 1}}
---
{apiVersion: v1, kind: Service, metadata: {name: {}-web}, spec: {ports: [{port: 80}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: {}-site}
spec: {ingressClassName: tailscale, defaultBackend: {service: {name: {}-web, port: {number: 80}}}}
"#;

/// Applied once the group runs, so that the proxy has to reload.
const EGRESS: &str = "
apiVersion: v1
kind: Service
metadata: {name: {}-db, annotations: {tailscale.com/proxy-group: {}-out, tailscale.com/tailnet-ip: 100.99.0.1}}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 5432}]}";

pub fn run(official: &Official) -> Result<()> {
    // The real proxies' devices are on the control server, so a poll of the simulated tailnet would find them gone.
    let w = dedicated_with(Sandbox::builder()).with_operator(&operator().env("TAILKEEPER_TAILNET_POLL_SECONDS", "0"));
    // The control server gives no certificate domains.
    w.tailnet().edit(|tailnet| tailnet.https = false);
    official.run_proxies(&w, "real-*");
    official.run_proxies(&w, "ts-real-*");
    official.run_proxies(&w, "peerrelay-real-*");
    let history = w.cluster().history("Secret", "tailscale.com/managed=true", || {
        for side in ["real", "twin"] {
            w.apply(&OBJECTS.replace("{}", side));
            for (kind, name) in
                [("ProxyGroup", "out"), ("ProxyGroup", "in"), ("Connector", "router"), ("PeerRelay", "relay")]
            {
                w.wait_condition(kind, &format!("{side}-{name}"), "Ready", "True");
            }
            w.wait_event("Ingress", &format!("default/{side}-site"), "HTTPSNotEnabled");
            w.apply(&EGRESS.replace("{}", side));
            w.wait_condition("Service", &format!("default/{side}-db"), "TailscaleEgressSvcReady", "True");
        }
        w.settle("");
    })?;
    let device = &w.get("ProxyGroup", "real-out")["status"]["devices"][0];
    ensure!(device["tailnetIPs"].items().len() == 2, "the real device is not reported: {device}");
    println!("proxy: the real proxies logged in, and ProxyGroup real-out reports {device}");

    let mut differences = 0;
    for parent in ["out", "in", "router", "relay", "site"] {
        let [real, twin] = ["real", "twin"].map(|side| behaviour(&w, &format!("{side}-{parent}"), &history));
        for ((aspect, real), (_, twin)) in real.iter().zip(&twin).filter(|(real, twin)| real != twin) {
            println!("{parent}: {aspect}\n    real:      {real}\n    simulated: {twin}");
            differences += 1;
        }
    }
    let before = w.get("Secret", "real-in-0");
    let successor = w.replace_pod("real-in-0");
    w.wait("Secret", "real-in-0", |state| state.data("pod_uid").as_deref() == Some(successor.uid()));
    w.wait_condition("ProxyGroup", "real-in", "Ready", "True");
    ensure!(w.get("Secret", "real-in-0").data("device_id") == before.data("device_id"), "a new Pod got a new device");
    ensure!(w.kubelet().log().is_empty(), "containers exited:\n{}", w.kubelet().log());
    println!("proxy: {differences} differences between the real proxy and the simulated one");
    ensure!(differences == 0, "the simulated proxy is wrong");
    Ok(())
}

/// What an operator can see of a parent's only proxy.
fn behaviour(w: &World, parent: &str, history: &[Vec<Value>]) -> Vec<(&'static str, String)> {
    let pod = w.wait_child("Pod", parent);
    let random = Regex::new("(profile-|_serve_)[0-9a-f]{4}").unwrap();
    let mut order: Vec<String> = Vec::new();
    for state in history.iter().flatten().filter(|secret| secret.name() == pod.name()) {
        for key in state["data"].as_object().into_iter().flat_map(|data| data.keys()) {
            let key = random.replace(key, "$1<id>").into_owned();
            if !order.contains(&key) {
                order.push(key);
            }
        }
    }
    let state = w.get("Secret", pod.name());
    let profile = state.data_json(&state.data("_current-profile").unwrap_or_default());
    let (id, ip) = (state.data("device_id").unwrap_or_default(), pod["status"]["podIP"].text());
    let value =
        |key: &str| Regex::new("[0-9]+").unwrap().replace_all(&state.data_json(key).to_string(), "0").into_owned();
    vec![
        ("keys, in the order of their first write", order.join(" ")),
        ("pod_uid is the Pod's", (state.data("pod_uid").as_deref() == Some(pod.uid())).to_string()),
        ("the profile has the device's ID", (profile["Config"]["NodeID"] == id).to_string()),
        ("AdvertiseServices", profile["AdvertiseServices"].to_string()),
        ("tailscale_capver", state.data("tailscale_capver").unwrap_or_default()),
        ("https_endpoint", state.data("https_endpoint").unwrap_or_default()),
        ("device_ips", state.data_json("device_ips").items().len().to_string()),
        ("egress-services", value("egress-services").replace(&parent[..4], "")),
        ("ingress-config.json", value("ingress-config.json")),
        ("/healthz", format!("{:?}", w.kubelet().health(ip)).replace(ip, "<Pod IP>")),
    ]
}
