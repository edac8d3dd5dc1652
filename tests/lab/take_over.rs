//! From a release of the official operator to tailkeeper and back, by the commands of `docs/migrating.md`.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tailkeeper_sandbox::{
    NAMESPACE,
    lab::{Image, RELEASE, run},
};

use crate::{
    api_proxy,
    every_kind::{self, identities},
    guide::{self, script},
    load::{Load, settle, under_load},
    objects::{GROUP, cluster_url},
    trial::{Figure, Trial},
};

/// The image that the guide installs.
const IMAGE: &str = concat!("registry.example.com/tailkeeper:", env!("CARGO_PKG_VERSION"));

pub fn there_and_back(t: &Trial) -> Result<()> {
    every_kind::with_loads(t, |loads| travel(t, loads))
}

fn travel(t: &Trial, loads: &[Load]) -> Result<()> {
    settle(loads)?;
    let (address, before) = (api_proxy::check_identity(t)?, identities(t)?);
    let ways: [(&str, &dyn Fn() -> Result<()>); 2] = [("take-over", &|| take_over(t)), ("way back", &|| go_back(t))];
    let mut counts = vec![(Vec::new(), 0); loads.len()];
    for (way, go) in ways {
        let outcomes = under_load(loads, &|| {
            let kubectl = t.laptop.ask(&format!("{}/livez", api_proxy::url(t)))?.during(|| {
                go()?;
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
        every_kind::check_unchanged(t, &before, way)?;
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

fn take_over(t: &Trial) -> Result<()> {
    t.tag_image(Image::Tailkeeper, IMAGE)?;
    run(&mut t.in_checkout(&script(guide::GUARD)))?;
    let plan = t.in_checkout(&script(guide::PLAN)).output()?;
    let (plan, complaint) = (String::from_utf8_lossy(&plan.stdout), String::from_utf8_lossy(&plan.stderr));
    t.say(&plan);
    ensure!(plan.contains("Pods restarted: 0."), "plan foretells a restart, or failed: {complaint}");
    run(&mut t.in_checkout(&script(guide::HELM)))?;
    every_kind::check_under_tailkeeper(t)?;
    t.say(&run(&mut t.in_checkout(&script(guide::CHECK)))?);
    Ok(())
}

fn go_back(t: &Trial) -> Result<()> {
    run(&mut t.in_checkout(&script(guide::STOP)))?;
    run(&mut t.in_checkout(&script(guide::HELM_BACK)))?;
    // It has gone over its objects once it serves a new one.
    // By its name, the official operator would point the target's DNS record at it before it serves.
    let mut last = t.egress("last");
    last["metadata"]["annotations"] = json!({"tailscale.com/tailnet-ip": t.server.address, GROUP: "out"});
    t.apply(&last)?;
    t.ask_from_pod(&cluster_url("last"))?.answers("server", 50).map(drop)
}
