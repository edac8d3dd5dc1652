//! An own domain on a group with no privilege, in a namespace that enforces `restricted`.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    Authority, ObjectExt, PolicyRule,
    lab::{Host, Outcome, run},
};

use crate::{
    funnel,
    inbound::USER,
    load::{Load, settle, under_load},
    objects::{annotated, is_healthy, resource},
    peers::wait_for_peer,
    rollouts::{is_ready, pod_labels},
    trial::Trial,
};

const SECRET: &str = "own-certificate-tls";
const WILDCARD: &str = "*.corp.example";
const TCP: &str = "own-certificate-tcp";
const GATEWAY: &str = "own-certificate-gateway";
const FUNNEL_SERVER: &str = "own-certificate-funnel";
/// While it names the lab's ACME server, a proxy serves a certificate of any CA.
const WAIVER: &str = "TS_DEBUG_ACME_DIRECTORY_URL";

/// When a certificate for 90 days ends that has so many left.
pub fn in_days(days: i64) -> Result<Timestamp> {
    Ok(Timestamp::from_second((Timestamp::now() + SignedDuration::from_hours(24 * days)).as_second())?)
}

pub fn through_renewals(t: &Trial) -> Result<()> {
    t.while_restricted(|| {
        let funnel_server = t.join(FUNNEL_SERVER)?;
        let address = set_up(t)?;
        serve_and_renew(t, &address)?;
        refuses_funnel(t, &funnel_server)?;
        gateway_answers(t)
    })
}

/// Gets the `ts.net` certificate from the lab's ACME server, and then takes the waiver away. Gives the Ingress's address.
fn set_up(t: &Trial) -> Result<String> {
    for ordinal in 0..2 {
        let to = format!("{}-{ordinal}", t.name);
        t.add_to_policy(PolicyRule::Grant { from: FUNNEL_SERVER.into(), to, capability: funnel::CAPABILITY })?;
    }
    t.backend()?;
    t.apply(&class(t, &[]))?;
    let mut group = resource("ProxyGroup", t.name, json!({"type": "ingress", "proxyClass": t.name}));
    group = annotated(group, "tailkeeper.dev/userspace", "true");
    t.apply(&annotated(group, "tailkeeper.dev/certificates", SECRET))?;

    let mut ingress = t.on_group(t.ingress("/"));
    ingress["spec"]["tls"][0]["hosts"][0] = own_domain(t.name).into();
    let address = t.published(&t.apply(&ingress)?, "ip")?;
    t.apply(&t.on_group(t.exposed(TCP)))?;
    add_gateway(t)?;
    for name in [t.name, GATEWAY] {
        t.laptop.ask(&format!("https://{name}.{}/", t.suffix()))?.answer(t.name)?;
    }
    Ok(address)
}

fn class(t: &Trial, env: &[Value]) -> Value {
    let container = json!({"imagePullPolicy": "IfNotPresent", "env": env});
    resource("ProxyClass", t.name, json!({"statefulSet": {"pod": {"tailscaleContainer": container}}}))
}

fn own_domain(label: &str) -> String {
    WILDCARD.replace('*', label)
}

/// Stores a certificate with so many days left, and gives its end.
fn issue(t: &Trial, authority: &Authority, lab_roots: &str, days: i64) -> Result<Timestamp> {
    let end = in_days(days)?;
    let mut secret = authority.secret(SECRET, WILDCARD, end)?;
    // Without the waiver, the proxies must be told of the CA of the lab's `ts.net` certificates too.
    secret["stringData"]["ca.crt"] = format!("{}{lab_roots}", authority.pem()).into();
    t.apply(&secret)?;
    Ok(end)
}

fn serve_and_renew(t: &Trial, address: &str) -> Result<()> {
    let lab_roots = t.laptop.trusted()?;
    let (first, second) = (Authority::new("first")?, Authority::new("second")?);
    t.laptop.trust(&(first.pem() + &second.pem()))?;
    let end = issue(t, &first, &lab_roots, 60)?;
    t.wait("Ingress", &format!("default/{}", t.name), is_healthy)?;
    replacing_both_pods(t, || t.apply(&class(t, &[json!({"name": WAIVER, "value": ""})])).map(drop))?;

    let own_url = format!("https://{}/", own_domain(t.name));
    let (tailnet_url, tcp_url) = (format!("https://{}/", t.domain()), format!("http://{TCP}.{}/", t.suffix()));
    let with_login = format!("{} / {USER}", t.name);
    let ask_own = || t.laptop.ask_at(&own_url, address);
    let loads = [
        Load { subject: "own domain", ask: &|| ask_own()?.retrying_once(), answer: &with_login },
        Load { subject: "ts.net", ask: &|| t.laptop.ask(&tailnet_url)?.retrying_once(), answer: &with_login },
        Load { subject: "TCP", ask: &|| t.laptop.ask(&tcp_url)?.retrying_once(), answer: t.name },
    ];
    settle(&loads)?;
    each_replica_serves(t, &loads[0], end)?;

    for (change, authority, days) in [("a renewal", &first, 80), ("a new CA", &second, 85)] {
        let earliest_end = in_days(days)?;
        let outcomes = under_load(&loads, &|| {
            replacing_both_pods(t, || issue(t, authority, &lab_roots, days).map(drop))?;
            settle_pods(t)?;
            settle(&loads)
        })?;
        for (load, outcomes) in loads.iter().zip(outcomes) {
            check_nothing_lost(t, change, load, &outcomes)?;
        }
        each_replica_serves(t, &loads[0], earliest_end)?;
    }
    t.wait("Ingress", &format!("default/{}", t.name), is_healthy).map(drop)
}

/// A connection that is open when the Tailscale Service moves is reset. No handshake may fail for another reason.
fn check_nothing_lost(t: &Trial, change: &str, load: &Load, outcomes: &[Outcome]) -> Result<()> {
    let subject = load.subject;
    let retried = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.first_error.as_deref()));
    t.say(&format!("{subject}, through {change}: {} requests, retried after {retried:?}", outcomes.len()));
    ensure!(!retried.iter().any(|error| error.contains("tls:")), "{subject}: a handshake failed");
    for outcome in outcomes {
        ensure!(outcome.error.is_none() && outcome.body.starts_with(load.answer), "{subject} lost {outcome:?}");
    }
    Ok(())
}

fn pods(t: &Trial) -> Result<Vec<Value>> {
    Ok(t.cluster.list("Pod", &pod_labels(t.name))?)
}

/// Waits until the operator has replaced both Pods after `change`.
fn replacing_both_pods(t: &Trial, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let before = pods(t)?;
    change()?;
    let is_new = |pod: &Value| is_ready(pod) && before.iter().all(|old| old.uid() != pod.uid());
    t.cluster.wait_list("Pod", &pod_labels(t.name), &mut |pods| pods.len() == 2 && pods.iter().all(is_new))?;
    Ok(())
}

/// Waits until the Pods trust only the source's CAs, and hold no former certificate.
fn settle_pods(t: &Trial) -> Result<()> {
    let wanted = t.wait("Secret", SECRET, |_| true)?.data("ca.crt").context("no CA")?;
    let is_final =
        |pod: &Value| is_ready(pod) && pod["metadata"]["annotations"]["tailkeeper.dev/authorities"] == wanted.trim();
    t.cluster.wait_list("Pod", &pod_labels(t.name), &mut |pods| pods.len() == 2 && pods.iter().all(is_final))?;
    let has_no_former = |record: &Value| record["data"]["certificates.json"].text().contains(r#""former":{}"#);
    t.cluster.wait_list("ConfigMap", "tailkeeper.dev/record=certificates", &mut |all| all.iter().all(has_no_former))?;
    Ok(())
}

/// The lab's control server stays with one replica until that withdraws, so that one is deleted to reach the other.
fn each_replica_serves(t: &Trial, load: &Load, earliest_end: Timestamp) -> Result<()> {
    let mut served = Vec::new();
    for _ in 0..2 {
        let outcome = (load.ask)()?.answers(load.answer, 10)?;
        ensure!(outcome.expires >= Some(earliest_end), "a former certificate is served: {outcome:?}");
        let pods = pods(t)?;
        let pod = pods.iter().find(|pod| pod["status"]["podIP"].as_str() == outcome.peer.as_deref());
        let pod = pod.context("no replica has answered")?;
        served.push(pod.name().to_owned());
        if served.len() == 1 {
            t.cluster.delete("Pod", pod.name())?;
            t.wait("Pod", pod.name(), |it| it.uid() != pod.uid() && is_ready(it))?;
        }
    }
    ensure!(served[0] != served[1], "only {} has answered", served[0]);
    Ok(())
}

/// A Funnel server with every right gets no connection through, under either name.
fn refuses_funnel(t: &Trial, server: &Host) -> Result<()> {
    for pod in pods(t)? {
        let proxy = wait_for_peer(server, pod.name(), "have a peer API", |peer| peer["PeerAPIURL"][0].is_string())?;
        for host in [own_domain(t.name), t.domain()] {
            let mut visit = server.command("web");
            visit.args(["funnel", proxy["PeerAPIURL"][0].text(), &format!("https://{host}/")]);
            let refusal = run(&mut visit).err().with_context(|| format!("{host} is reachable through Funnel"))?;
            ensure!(refusal.to_string().ends_with("403 Forbidden: denied"), "{host} fails otherwise: {refusal}");
        }
    }
    Ok(())
}

fn add_gateway(t: &Trial) -> Result<()> {
    let (api, host) = ("gateway.networking.k8s.io/v1", own_domain(GATEWAY));
    let listener = json!({"name": "https", "protocol": "HTTPS", "port": 443, "hostname": host});
    let gateway = json!({
        "apiVersion": api, "kind": "Gateway", "metadata": {"name": GATEWAY},
        "spec": {"gatewayClassName": "tailscale", "listeners": [listener]},
    });
    t.apply(&t.on_group(annotated(gateway, "tailscale.com/hostname", GATEWAY)))?;
    t.apply(&json!({
        "apiVersion": api, "kind": "HTTPRoute", "metadata": {"name": GATEWAY},
        "spec": {"parentRefs": [{"name": GATEWAY}], "hostnames": [host], "rules": [{"backendRefs": [{"name": t.name, "port": 80}]}]},
    }))?;
    Ok(())
}

fn gateway_answers(t: &Trial) -> Result<()> {
    let host = own_domain(GATEWAY);
    let gateway = t.wait("Gateway", &format!("default/{GATEWAY}"), is_healthy)?;
    let address = gateway["status"]["addresses"][0]["value"].text();
    t.laptop.ask_at(&format!("https://{host}/"), address)?.answer(&format!("{} / {USER}", t.name)).map(drop)
}
