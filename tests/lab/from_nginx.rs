//! docs/from-ingress-nginx.md, from the Ingress that it starts with.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tailkeeper_sandbox::{
    Authority, PolicyRule,
    lab::{Lab, run},
    parse_yaml,
};

use crate::{
    guide::{blocks, script},
    inbound::USER,
    own_certificate::in_days,
    trial::Trial,
};

const PAGE: &str = include_str!("../../docs/from-ingress-nginx.md");

pub fn as_written(t: &Trial) -> Result<()> {
    let follow = |heading: &str| run(&mut t.as_newcomer(&script(heading))?).context(heading.to_owned());
    start_app(t, "default", "wiki")?;
    t.cluster.create(&parse_yaml(&blocks(PAGE, "Come from ingress-nginx", "yaml")[0])?[0])?;
    // This stands in for cert-manager.
    let authority = Authority::new("corp")?;
    t.laptop.trust(&authority.pem())?;
    t.apply(&authority.secret("corp-wildcard", "*.corp.example", in_days(80)?)?)?;

    let denial = follow("1. See what has to change").err().context("the login and the allow-list were admitted")?;
    let denial = format!("{denial:#}");
    ensure!(
        denial.contains("auth-url") && denial.contains("whitelist-source-range"),
        "it does not name both: {denial}"
    );

    // The lab's control server reads no policy file, so this stands in for the page's grant.
    for replica in ["edge-0", "edge-1"] {
        t.add_to_policy(PolicyRule::AllowOnly { from: "laptop".into(), to: replica.into() })?;
    }
    follow("3. Start a group")?;
    follow("4. Add the new Ingress")?;
    let answer = follow("5. Try it")?;
    ensure!(answer.contains(&format!("wiki / {USER}")), "the app did not get the caller's login: {answer}");
    let address = t.published(&t.wait("Ingress", "default/wiki-tailnet", |_| true)?, "ip")?;
    t.server.ask_at("https://wiki.corp.example/", &address)?.refusal("Timeout")?;
    follow("6. Switch over")?;

    shared_host(t)?;
    for (kind, name) in [("Ingress", "default/wiki-tailnet"), ("ProxyGroup", "edge")] {
        t.cluster.delete(kind, name)?;
    }
    Ok(())
}

fn shared_host(t: &Trial) -> Result<()> {
    for namespace in ["portal", "billing"] {
        let metadata = json!({"name": namespace, "labels": {"portal": "yes"}});
        t.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
    }
    start_app(t, "billing", "invoices")?;
    for object in parse_yaml(&blocks(PAGE, "Several teams on one host", "yaml")[0])? {
        t.apply(&object)?;
    }
    t.wait_true("Gateway", "portal/portal", "Programmed")?;
    let gateway = t.wait("Gateway", "portal/portal", |it| it["status"]["addresses"][0]["type"] == "IPAddress")?;
    let address = gateway["status"]["addresses"][0]["value"].as_str().unwrap_or_default();
    t.laptop.ask_at("https://portal.corp.example/billing", address)?.answer(&format!("invoices /billing {USER}"))?;
    Ok(())
}

fn start_app(t: &Trial, namespace: &str, name: &str) -> Result<()> {
    t.wait("ServiceAccount", &format!("{namespace}/default"), |_| true)?;
    let mut pod = Lab::web_pod(name, &["serve", name]);
    pod["metadata"]["namespace"] = namespace.into();
    t.apply(&pod)?;
    t.apply(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
    }))?;
    Ok(())
}
