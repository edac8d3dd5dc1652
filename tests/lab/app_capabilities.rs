//! An app learns the caller's app capabilities, and no caller can claim one. The proxies count each app's traffic.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, PolicyRule, lab::run, patience};

use crate::{
    objects::{annotated, resource},
    trial::Trial,
};

const ANNOTATION: &str = "tailscale.com/accept-app-caps";
const HEADER: &str = "Tailscale-App-Capabilities";
/// The caller has it, and the app asks for it.
const EDITOR: &str = "example.com/cap/editor";
/// The app asks for it, and the caller only claims to have it.
const ADMIN: &str = "example.com/cap/admin";
/// The caller has it, and the app does not ask for it.
const UNRELATED: &str = "example.com/cap/unrelated";

pub fn reach_the_app(t: &Trial) -> Result<()> {
    let [standalone, on_group, on_gateway] = ["own", "group", "gateway"].map(|place| format!("{}-{place}", t.name));
    // A proxy goes by the grants to its own device, and not by those to a Tailscale Service.
    for device in [standalone.clone(), format!("{}-0", t.name)] {
        for capability in [EDITOR, UNRELATED] {
            t.add_to_policy(PolicyRule::Grant { from: "laptop".into(), to: device.clone(), capability })?;
        }
    }
    let pod = json!({"tailscaleContainer": {"imagePullPolicy": "IfNotPresent"}});
    t.apply(&resource("ProxyClass", t.name, json!({"metrics": {"enable": true}, "statefulSet": {"pod": pod}})))?;
    t.backend()?;
    t.group(json!({"type": "ingress", "replicas": 1, "proxyClass": t.name}))?;

    let apps = [
        (&standalone, annotated(ingress(t, &standalone), "tailscale.com/proxy-class", t.name)),
        (&on_group, t.on_group(ingress(t, &on_group))),
        (&on_gateway, route_on_a_new_gateway(t, &on_gateway)?),
    ];
    for (_, object) in &apps {
        t.apply(&annotated(object.clone(), ANNOTATION, &format!("{EDITOR}, {ADMIN}")))?;
    }
    for (hostname, object) in &apps {
        let url = format!("https://{hostname}.{}/headers", t.suffix());
        t.laptop.ask(&url)?.answer("{")?;
        let told = told_despite_forgery(t, &url)?;
        ensure!(told == Some([EDITOR.to_owned()].into()), "{hostname} was told of {told:?}");

        t.apply(object)?;
        let deadline = Instant::now() + patience();
        while let Some(told) = told_despite_forgery(t, &url)? {
            ensure!(!told.contains(ADMIN), "without the annotation, {hostname} got the forged header");
            ensure!(Instant::now() < deadline, "without the annotation, {hostname} is still told of {told:?}");
        }
    }

    check_counters(t, &standalone, [&on_group, &on_gateway])
}

fn ingress(t: &Trial, hostname: &str) -> Value {
    let mut ingress = t.ingress("/");
    ingress["metadata"]["name"] = hostname.into();
    ingress["spec"]["tls"][0]["hosts"][0] = hostname.into();
    ingress
}

/// Applies a Gateway with this name, and gives a route to the backend.
fn route_on_a_new_gateway(t: &Trial, hostname: &str) -> Result<Value> {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": t.name}, "spec": spec});
    let listeners = json!([{"name": "https", "protocol": "HTTPS", "port": 443}]);
    let gateway = object("Gateway", json!({"gatewayClassName": "tailscale", "listeners": listeners}));
    t.apply(&annotated(t.on_group(gateway), "tailscale.com/hostname", hostname))?;

    let rules = json!([{"backendRefs": [{"name": t.name, "port": 80}]}]);
    Ok(object("HTTPRoute", json!({"parentRefs": [{"name": t.name}], "rules": rules})))
}

/// The capabilities that the backend is told of when the caller claims [`ADMIN`]. `None` if it gets no such header.
fn told_despite_forgery(t: &Trial, url: &str) -> Result<Option<BTreeSet<String>>> {
    let forged = format!("{HEADER}: {}", json!({ADMIN: [{}]}));
    let answer = run(t.laptop.command("curl").args(["-fsS", "--max-time", "20", "--header", &forged, url]))?;
    let headers: Value = serde_json::from_str(&answer)?;

    let mut told = None;
    for value in headers[HEADER].items() {
        let capabilities: serde_json::Map<String, Value> = serde_json::from_str(value.text())?;
        told.get_or_insert_with(BTreeSet::new).extend(capabilities.into_iter().map(|(name, _)| name));
    }
    Ok(told)
}

/// Each of the proxies' counters that the dashboard queries has counted these apps' requests.
fn check_counters(t: &Trial, standalone: &str, on_group: [&str; 2]) -> Result<()> {
    let dashboard = include_str!("../../deploy/chart/files/dashboard.json");
    let counters: BTreeSet<&str> = Regex::new(r"tailscaled_\w+")?.find_iter(dashboard).map(|it| it.as_str()).collect();
    ensure!(!counters.is_empty(), "the dashboard queries no counter of a proxy");

    let of_group = scrape(t, &format!("ts_proxy_type=proxygroup,ts_proxy_parent_name={}", t.name))?;
    let parent = format!("ts_proxy_parent_namespace=default,ts_proxy_parent_name={standalone}");
    let of_standalone = scrape(t, &format!("ts_proxy_type=ingress_resource,{parent}"))?;
    for counter in counters {
        if !counter.starts_with("tailscaled_serve_") {
            check_counted(&of_standalone, &format!("{counter}{{"))?;
            continue;
        }
        for hostname in on_group {
            check_counted(&of_group, &format!("{counter}{{service=\"svc:{hostname}\"}}"))?;
        }
    }
    Ok(())
}

/// What Prometheus would read from the metrics Service with these labels, which its ServiceMonitor copies to each series.
fn scrape(t: &Trial, labels: &str) -> Result<String> {
    let services = t.cluster.list("Service", labels)?;
    let service = services.first().with_context(|| format!("no Service has the labels {labels}"))?;
    let url = format!("http://{}:{}/metrics", service["spec"]["clusterIP"].text(), service["spec"]["ports"][0]["port"]);
    run(t.command("curl").args(["-fsS", "--max-time", "20", "--noproxy", "*", &url]))
}

fn check_counted(metrics: &str, series: &str) -> Result<()> {
    let has_counted = metrics.lines().any(|line| line.starts_with(series) && !line.ends_with(" 0"));
    ensure!(has_counted, "{series} has counted nothing:\n{metrics}");
    Ok(())
}
