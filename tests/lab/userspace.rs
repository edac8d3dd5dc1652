//! Services that are forwarded by TCP, through proxies with no privilege.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use crate::{
    load::{Load, settle, under_load},
    objects::annotated,
    rollouts::{is_ready, pod_labels},
    trial::Trial,
};

const USERSPACE: &str = "tailkeeper.dev/userspace";
const PROXY_PROTOCOL: &str = "tailscale.com/proxy-protocol";

pub fn standalone(t: &Trial) -> Result<()> {
    t.backend()?;
    let service = t.exposed(t.name);
    t.while_restricted(|| {
        let service = annotated(service.clone(), USERSPACE, "true");
        let address = t.published(&t.apply(&service)?, "ip")?;
        t.laptop.ask(&format!("http://{address}/"))?.answer(t.name)?;
        sends_proxy_header(t, service, &address)?;
        t.laptop.ask(&format!("http://{address}/"))?.failures(3).map(drop)
    })?;

    // Back in the kernel, the former port must not be served from the proxy's state.
    let mut service = service;
    service["spec"]["ports"] = json!([{"port": 81, "targetPort": 80}]);
    let address = t.published(&t.apply(&service)?, "ip")?;
    t.laptop.ask(&format!("http://{address}:81/"))?.answers(t.name, 10).map(drop)
}

/// Moves the Service to the backend's port that answers with the PROXY header.
fn sends_proxy_header(t: &Trial, mut service: Value, address: &str) -> Result<()> {
    service["spec"]["ports"] = json!([{"port": 81}]);
    t.apply(&annotated(service, PROXY_PROTOCOL, "1"))?;
    t.laptop.ask(&format!("http://{address}:81/"))?.answer(&format!("PROXY TCP4 {} ", t.laptop.address))?;
    Ok(())
}

/// A running group gives up its privilege and takes it back, under requests.
pub fn on_a_group(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress"}))?;
    let service = t.on_group(t.exposed(t.name));
    let address = t.published(&t.apply(&service)?, "ip")?;
    let url = format!("http://{address}/");
    let loads = [Load { subject: "Service", ask: &|| t.laptop.ask(&url)?.retrying_once(), answer: t.name }];
    settle(&loads)?;

    for is_userspace in [true, false] {
        let outcomes = under_load(&loads, &|| {
            switch(t, is_userspace)?;
            settle(&loads)
        })?;
        let errors = Vec::from_iter(outcomes[0].iter().filter_map(|outcome| outcome.error.as_ref()));
        t.say(&format!("userspace {is_userspace}: lost {} of {} requests", errors.len(), outcomes[0].len()));
        ensure!(errors.is_empty(), "the switch has lost requests: {errors:?}");
    }
    switch(t, true)?;
    sends_proxy_header(t, service, &address)
}

fn switch(t: &Trial, is_userspace: bool) -> Result<()> {
    let annotations = json!({USERSPACE: is_userspace.to_string()});
    t.cluster.patch("ProxyGroup", t.name, &json!({"metadata": {"annotations": annotations}}))?;
    let has_switched = |pod: &Value| {
        let is_privileged = pod["spec"]["containers"].items()[0]["securityContext"]["privileged"] == true;
        is_ready(pod) && is_privileged != is_userspace
    };
    t.cluster.wait_list("Pod", &pod_labels(t.name), &mut |pods| pods.len() == 2 && pods.iter().all(has_switched))?;
    Ok(())
}
