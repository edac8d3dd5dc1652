//! A Gateway with a thousand routes: how soon one more answers, and whether edits disturb the others.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    load::{Load, settle, under_load},
    measurements::delay,
    objects::{annotated, is_healthy},
    trial::{Figure, Trial},
};

const API: &str = "gateway.networking.k8s.io/v1";
const ROUTES: usize = 1000;

pub fn one_more(t: &Trial) -> Result<()> {
    start(t)?;
    let mut delays = Vec::new();
    for index in ROUTES..ROUTES + 10 * t.rounds {
        let path = format!("/{index}");
        delays.push(delay(t, t.laptop.ask(&url(t, &path))?, &route(t, index, &path), &format!("{} {path}", t.name))?);
    }
    t.record("among 1,000", Figure::Delays(delays));
    Ok(())
}

/// Each route but the first and the last gets another path. Those two are asked all the while, and never twice.
pub fn edits(t: &Trial) -> Result<()> {
    start(t)?;
    let urls = [0, ROUTES - 1].map(|index| url(t, &format!("/{index}")));
    let loads = [
        Load { subject: "the first route", ask: &|| t.laptop.ask(&urls[0]), answer: t.name },
        Load { subject: "the last route", ask: &|| t.laptop.ask(&urls[1]), answer: t.name },
    ];
    settle(&loads)?;
    let outcomes = under_load(&loads, &|| {
        for edit in 0..ROUTES {
            let path = format!("/edit-{edit}");
            t.apply(&route(t, 1 + edit % (ROUTES - 2), &path))?;
            // Waiting for every tenth makes a hundred configs at least.
            if edit % 10 == 9 {
                t.laptop.ask(&url(t, &path))?.answer(t.name)?;
            }
        }
        Ok(())
    })?;

    for (load, outcomes) in loads.iter().zip(outcomes) {
        let lost = Vec::from_iter(outcomes.iter().filter(|it| it.error.is_some() || !it.body.starts_with(load.answer)));
        lost.iter().for_each(|outcome| t.say(&format!("{} lost {outcome:?}", load.subject)));
        t.record(load.subject, Figure::Losses { lost: vec![lost.len()], sent: outcomes.len() });
    }
    Ok(())
}

fn start(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress"}))?;
    let gateway = json!({
        "apiVersion": API, "kind": "Gateway", "metadata": {"name": t.name},
        "spec": {"gatewayClassName": "tailscale", "listeners": [{"name": "https", "protocol": "HTTPS", "port": 443}]},
    });
    t.apply(&t.on_group(annotated(gateway, "tailscale.com/hostname", t.name)))?;
    for index in 0..ROUTES {
        t.apply(&route(t, index, &format!("/{index}")))?;
    }
    t.cluster.wait_list("HTTPRoute", &format!("gateway={}", t.name), &mut |routes| routes.iter().all(is_healthy))?;
    t.laptop.ask(&url(t, &format!("/{}", ROUTES - 1)))?.answers(t.name, 20).map(drop)
}

fn url(t: &Trial, path: &str) -> String {
    format!("https://{}{path}", t.domain())
}

fn route(t: &Trial, index: usize, path: &str) -> Value {
    let rule = json!({"matches": [{"path": {"value": path}}], "backendRefs": [{"name": t.name, "port": 80}]});
    json!({
        "apiVersion": API, "kind": "HTTPRoute",
        "metadata": {"name": format!("{}-{index}", t.name), "labels": {"gateway": t.name}},
        "spec": {"parentRefs": [{"name": t.name}], "rules": [rule]},
    })
}
