//! A change to a class that several proxies use goes one at a time, and stops at the first that fails.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{PROXY_CLASS, run},
};

use crate::{
    objects::{annotated, resource},
    trial::Trial,
};

/// In the order of their turns.
const HOSTS: [&str; 3] = ["bad-image-a", "bad-image-b", "bad-image-c"];
const MISTYPED: &str = "tailscale/tailscale:v1.102.55";

pub fn stops_at_the_first(t: &Trial) -> Result<()> {
    t.backend()?;
    let class = t.wait_true("ProxyClass", PROXY_CLASS, "ProxyClassReady")?["spec"].take();
    t.apply(&resource("ProxyClass", t.name, class))?;
    for host in HOSTS {
        t.apply(&annotated(t.exposed(host), "tailscale.com/proxy-class", t.name))?;
    }
    for host in HOSTS {
        t.laptop.ask(&url(t, host))?.answers(t.name, 10)?;
        wait_for_pod(t, host, |_| true)?;
    }

    let [first, second, third] = HOSTS;
    let before = [pod_uid(t, second)?, pod_uid(t, third)?];
    let mut of_third = Vec::new();
    let of_second = t.laptop.ask(&url(t, second))?.during(|| {
        of_third = t.laptop.ask(&url(t, third))?.during(|| mistype_and_take_back(t, first))?;
        Ok(())
    })?;
    ensure!(before == [pod_uid(t, second)?, pod_uid(t, third)?], "a proxy that only waited was restarted");
    let lost = of_second.iter().chain(&of_third).filter(|outcome| outcome.error.is_some()).count();
    t.say(&format!("the proxies that waited lost {lost} of {} requests", of_second.len() + of_third.len()));

    good_change_reaches_all(t)
}

fn mistype_and_take_back(t: &Trial, first: &str) -> Result<()> {
    change_pods(t, json!({"tailscaleContainer": {"image": MISTYPED}}))?;
    t.laptop.ask(&url(t, first))?.failures(10)?;
    t.cluster.wait_list("Event", "", &mut |events| events.iter().any(|event| event["reason"] == "RolloutStopped"))?;

    let status = run(t.command("tailkeeper").arg("status"))?;
    let waits = format!("waits for Service default/{first}-exposed, which fails with it (ImagePullFailed)");
    ensure!(status.matches(&waits).count() == 2, "status does not say that two wait:\n{status}");
    for host in &HOSTS[1..] {
        t.laptop.ask(&url(t, host))?.answers(t.name, 10)?;
        t.wait_true("Service", &format!("default/{host}-exposed"), "TailscaleProxyReady")?;
    }

    change_pods(t, json!({"tailscaleContainer": {"image": null}}))?;
    t.laptop.ask(&url(t, first))?.answers(t.name, 10)?;
    wait_for_pod(t, first, |_| true)?;
    Ok(())
}

/// Each new Pod is made only once the one before it is ready.
fn good_change_reaches_all(t: &Trial) -> Result<()> {
    change_pods(t, json!({"annotations": {"change": "good"}}))?;
    let mut spans = Vec::new();
    for host in HOSTS {
        let pod = wait_for_pod(t, host, |pod| pod["metadata"]["annotations"]["change"] == "good")?;
        let created = pod["metadata"]["creationTimestamp"].text().to_owned();
        let ready = pod.condition("Ready")["lastTransitionTime"].text().to_owned();
        spans.push((created, ready));
        t.laptop.ask(&url(t, host))?.answer(t.name)?;
    }
    spans.sort();
    for ((_, ready), (next_created, _)) in spans.iter().zip(&spans[1..]) {
        ensure!(ready <= next_created, "two proxies were replaced at once: {spans:?}");
    }
    Ok(())
}

fn change_pods(t: &Trial, pod: Value) -> Result<()> {
    t.cluster.patch("ProxyClass", t.name, &json!({"spec": {"statefulSet": {"pod": pod}}}))?;
    Ok(())
}

fn url(t: &Trial, host: &str) -> String {
    format!("http://{host}.{}/", t.suffix())
}

/// Waits until the host's proxy has a ready Pod that passes `test`.
fn wait_for_pod(t: &Trial, host: &str, test: fn(&Value) -> bool) -> Result<Value> {
    let labels = format!("tailscale.com/parent-resource={host}-exposed");
    let is_wanted = |pod: &Value| !pod.is_terminating() && pod.condition("Ready")["status"] == "True" && test(pod);
    let pods = t.cluster.wait_list("Pod", &labels, &mut |pods| pods.iter().any(is_wanted))?;
    Ok(pods.into_iter().find(is_wanted).unwrap_or_default())
}

fn pod_uid(t: &Trial, host: &str) -> Result<Value> {
    Ok(wait_for_pod(t, host, |_| true)?["metadata"]["uid"].take())
}
