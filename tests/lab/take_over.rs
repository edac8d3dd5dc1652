//! From a release of the official operator to tailkeeper and back, by the commands of `docs/migrating.md`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    NAMESPACE, ObjectExt,
    lab::{Image, NAMESERVER, PROXY_CLASS, RELEASE, run},
};

use crate::{
    api_proxy,
    guide::{self, script},
    load::{Load, settle, under_load},
    objects::{GROUP, annotated, cluster_url, resource},
    trial::{Figure, Trial},
};

/// The image that the guide installs.
const IMAGE: &str = concat!("registry.example.com/tailkeeper:", env!("CARGO_PKG_VERSION"));

pub fn there_and_back(t: &Trial) -> Result<()> {
    let router = populate(t)?;
    let host = |scheme: &str, name: &str| format!("{scheme}://{name}.{}/", t.suffix());
    let loads = [
        Load { subject: "Ingress", ask: &|| t.laptop.ask(&host("https", t.name)), answer: t.name },
        Load { subject: "Service", ask: &|| t.laptop.ask(&host("http", "alone")), answer: t.name },
        Load { subject: "subnet router", ask: &|| t.laptop.ask(&router), answer: t.name },
        Load { subject: "egress by name", ask: &|| t.ask_from_pod(&host("http", "server")), answer: "server" },
        Load { subject: "Ingress on a group", ask: &|| t.laptop.ask(&host("https", "site")), answer: t.name },
        Load { subject: "Service on a group", ask: &|| t.laptop.ask(&host("http", "shared")), answer: t.name },
        Load { subject: "egress on a group", ask: &|| t.ask_from_pod(&cluster_url("shared")), answer: "server" },
        Load { subject: "API server group", ask: &|| t.laptop.ask(&(host("https", "api") + "livez")), answer: "ok" },
    ];
    settle(&loads)?;
    let (address, before) = (api_proxy::check_identity(t)?, identities(t)?);
    let ways: [(&str, &dyn Fn() -> Result<()>); 2] = [("take-over", &|| take_over(t)), ("way back", &|| go_back(t))];
    let mut counts = vec![(Vec::new(), 0); loads.len()];
    for (way, travel) in ways {
        let outcomes = under_load(&loads, &|| {
            let kubectl = t.laptop.ask(&format!("{}/livez", api_proxy::url(t)))?.during(|| {
                travel()?;
                ensure!(api_proxy::check_identity(t)? == address, "the operator's device has another address");
                Ok(())
            })?;
            let failed = kubectl.iter().filter(|it| it.error.is_some()).map(|it| it.sent);
            let gap = failed.clone().max().zip(failed.min()).map(|(last, first)| last.duration_since(first));
            t.say(&format!("{way}: kubectl was cut off for {:.0} s", gap.unwrap_or_default().as_secs_f64()));
            Ok(())
        })?;
        for ((load, outcomes), (lost, sent)) in loads.iter().zip(outcomes).zip(&mut counts) {
            let failures = Vec::from_iter(outcomes.iter().filter(|it| it.error.is_some()));
            failures.first().inspect(|first| t.say(&format!("{way}: {} lost {first:?}", load.subject)));
            lost.push(failures.len());
            *sent += outcomes.len();
        }
        let after = identities(t)?;
        let changed = Vec::from_iter(before.keys().filter(|name| before.get(*name) != after.get(*name)));
        ensure!(changed.is_empty(), "the {way} replaced or restarted {changed:?}");
        t.say(&format!("{way}: 0 of {} Pods restarted", before.keys().filter(|it| it.starts_with("Pod")).count()));
    }
    for (load, (lost, sent)) in loads.iter().zip(counts) {
        t.record(load.subject, Figure::Losses { lost, sent });
    }

    // It fails, as the guard refuses a part of it.
    t.in_checkout(&format!("helm uninstall {RELEASE} -n {NAMESPACE}")).output()?;
    t.abandon();
    t.cluster.wait("Deployment", "operator", &mut |it| it.is_none()).context("wait for the uninstall")?;
    let left = identities(t)?;
    ensure!(before.iter().all(|(name, it)| left.get(name) == Some(it)), "the uninstall deleted a CRD or a proxy");
    t.say("helm uninstall: every CRD and proxy is left");
    // The account of the API server group goes with the release.
    settle(&loads[..loads.len() - 1])
}

/// Starts every kind of proxy that the lab can send requests through. Gives the URL behind the subnet router.
fn populate(t: &Trial) -> Result<String> {
    let address = api_proxy::prepare(t)?["spec"]["clusterIP"].text().to_owned();
    let routes = json!({"proxyClass": PROXY_CLASS, "subnetRouter": {"advertiseRoutes": [format!("{address}/32")]}});
    let image = json!({"repo": Image::Nameserver.repository(), "tag": Image::Nameserver.tag()});
    let groups = [
        resource("ProxyGroup", "in", json!({"type": "ingress"})),
        resource("ProxyGroup", "out", json!({"type": "egress"})),
        resource("ProxyGroup", "api", json!({"type": "kube-apiserver", "replicas": 1})),
    ];
    let others = [
        t.ingress("/"),
        t.exposed("alone"),
        t.egress("alone"),
        resource("Connector", "router", routes),
        resource("DNSConfig", "dns", json!({"nameserver": {"image": image, "service": {"clusterIP": NAMESERVER}}})),
    ];
    groups.iter().chain(&others).try_for_each(|object| t.apply(object).map(drop))?;
    groups.iter().try_for_each(|group| t.wait_true("ProxyGroup", group.name(), "ProxyGroupAvailable").map(drop))?;
    let members =
        [site(t, "site"), annotated(t.exposed("shared"), GROUP, "in"), annotated(t.egress("shared"), GROUP, "out")];
    members.iter().try_for_each(|object| t.apply(object).map(drop))?;
    Ok(format!("http://{address}/"))
}

fn site(t: &Trial, name: &str) -> Value {
    let mut ingress = annotated(t.ingress("/"), GROUP, "in");
    (ingress["metadata"]["name"], ingress["spec"]["tls"][0]["hosts"][0]) = (name.into(), name.into());
    ingress
}

fn take_over(t: &Trial) -> Result<()> {
    run(t.command("ctr").args(["--namespace=k8s.io", "images", "tag", &Image::Tailkeeper.reference(), IMAGE]))?;
    run(&mut t.in_checkout(&script(guide::GUARD)))?;
    let plan = t.in_checkout(&script(guide::PLAN)).output()?;
    let (plan, complaint) = (String::from_utf8_lossy(&plan.stdout), String::from_utf8_lossy(&plan.stderr));
    t.say(&plan);
    ensure!(plan.contains("Pods restarted: 0."), "plan foretells a restart, or failed: {complaint}");
    run(&mut t.in_checkout(&script(guide::HELM)))?;

    for (kind, name) in [("ProxyGroup", "in"), ("ProxyGroup", "out"), ("ProxyGroup", "api"), ("Connector", "router")] {
        t.wait_true(kind, name, "Ready")?;
    }
    for kind in ["Ingress", "Service"] {
        let is_well = |it: &Value| it["metadata"]["annotations"]["tailkeeper.dev/health"] == "Ready";
        let is_ours = |it: &&Value| it["metadata"]["finalizers"].to_string().contains("tailscale.com/");
        let mut all_well =
            |all: &[Value]| all.iter().filter(is_ours).all(|it| it.namespace() != "default" || is_well(it));
        t.cluster.wait_list(kind, "", &mut all_well).with_context(|| format!("wait for each {kind} to be Ready"))?;
    }
    // The inherited proxies must also take what tailkeeper gives them.
    t.apply(&site(t, "later"))?;
    t.apply(&annotated(t.egress("later"), GROUP, "out"))?;
    t.laptop.ask(&format!("https://later.{}/", t.suffix()))?.answer(t.name)?;
    t.ask_from_pod(&cluster_url("later"))?.answer("server")?;
    t.say(&run(&mut t.in_checkout(&script(guide::CHECK)))?);
    Ok(())
}

fn go_back(t: &Trial) -> Result<()> {
    run(&mut t.in_checkout(&script(guide::STOP)))?;
    run(&mut t.in_checkout(&script(guide::HELM_BACK)))?;
    // It has gone over its objects once it serves a new one.
    t.apply(&annotated(t.egress("last"), GROUP, "out"))?;
    t.ask_from_pod(&cluster_url("last"))?.answers("server", 50).map(drop)
}

/// Each CRD's UID, and each proxy Pod's with its restarts.
fn identities(t: &Trial) -> Result<BTreeMap<String, Value>> {
    let is_operators = |pod: &Value| ["operator-", "tailkeeper-"].iter().any(|start| pod.name().starts_with(start));
    let pods = t.cluster.list("Pod", "")?.into_iter().filter(|pod| pod.namespace() == NAMESPACE && !is_operators(pod));
    let entry = |it: Value| {
        let restarts = &it["status"]["containerStatuses"][0]["restartCount"];
        (format!("{} {}", it["kind"].text(), it.name()), json!([it.uid(), it.is_terminating(), restarts]))
    };
    Ok(pods.chain(t.cluster.list("CustomResourceDefinition", "")?).map(entry).collect())
}
