//! An Ingress moves from a proxy of its own to a group and back, under requests.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tailkeeper_sandbox::{ObjectExt, lab::Outcome};

use crate::{objects::GROUP, trial::Trial};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Standalone,
    Group,
}

pub fn there_and_back(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    t.backend()?;
    t.apply(&t.ingress("/"))?;

    let expires = t.laptop.ask(&url(t, t.name))?.answers(t.name, 10)?.expires;
    keeping_the_name(t, Place::Group)?;
    let on_group = t.laptop.ask(&url(t, t.name))?.answer(t.name)?.expires;
    ensure!(on_group == expires, "the group did not take the proxy's certificate");
    keeping_the_name(t, Place::Standalone)?;

    under_another_name(t, Place::Group, t.name, "move-second")?;
    under_another_name(t, Place::Standalone, "move-second", "move-third")
}

fn keeping_the_name(t: &Trial, to: Place) -> Result<()> {
    let outcomes = t.laptop.ask(&url(t, t.name))?.during(|| move_to(t, to, t.name))?;
    let failed: Vec<Timestamp> = outcomes.iter().filter(|it| it.error.is_some()).map(|it| it.sent).collect();
    let gap = match (failed.iter().min(), failed.iter().max()) {
        (Some(first), Some(last)) => last.duration_since(*first).as_secs_f64() + 0.1,
        _ => 0.0,
    };
    t.say(&format!("{}, same name: a gap of {gap:.1} s, {} requests lost", direction(to), failed.len()));

    if to == Place::Standalone {
        let started = proxy_ready_at(t)?;
        ensure!(last_answer_before(&outcomes, &failed) >= Some(started), "the name went before the proxy was ready");
    }
    Ok(())
}

fn under_another_name(t: &Trial, to: Place, old: &str, new: &str) -> Result<()> {
    let mut of_new = Vec::new();
    let of_old = t.laptop.ask(&url(t, old))?.during(|| {
        of_new = t.laptop.ask(&url(t, new))?.during(|| move_to(t, to, new))?;
        t.laptop.ask(&url(t, old))?.failures(5)?;
        Ok(())
    })?;
    let last_old = answers(&of_old).map(|it| it.ended).max().context("the old name never answered")?;
    let first_new = answers(&of_new).map(|it| it.ended).min().context("the new name never answered")?;
    let gap = first_new.duration_since(last_old).as_secs_f64();
    t.say(&format!(
        "{}, another name: {gap:.1} s from the old name's last answer to the new one's first",
        direction(to)
    ));

    // A standalone proxy orders its certificate at its first request, so what counts is that it runs.
    let took_over = match to {
        Place::Standalone => proxy_ready_at(t)?,
        Place::Group => certificate_prepared_at(t, new)?,
    };
    ensure!(last_old >= took_over, "{old} stopped at {last_old}, before {new} was in place at {took_over}");
    Ok(())
}

/// Edits the Ingress, and waits until nothing is left of its former place and the new one answers.
fn move_to(t: &Trial, to: Place, host: &str) -> Result<()> {
    let (group, finalizer) = match to {
        Place::Standalone => (None, "tailscale.com/finalizer"),
        Place::Group => (Some(t.name), "tailscale.com/ingress-pg-finalizer"),
    };
    let key = format!("default/{}", t.name);
    let patch = json!({"metadata": {"annotations": {GROUP: group}}, "spec": {"tls": [{"hosts": [host]}]}});
    t.cluster.patch("Ingress", &key, &patch)?;

    let domain = format!("{host}.{}", t.suffix());
    t.wait("Ingress", &key, |ingress| {
        ingress["metadata"]["finalizers"] == json!([finalizer])
            && ingress["status"]["loadBalancer"]["ingress"][0]["hostname"] == domain
    })?;
    t.laptop.ask(&url(t, host))?.answers(t.name, 20)?;
    Ok(())
}

fn proxy_ready_at(t: &Trial) -> Result<Timestamp> {
    let labels = format!("tailscale.com/parent-resource-type=ingress,tailscale.com/parent-resource={}", t.name);
    let pods = t.cluster.list("Pod", &labels)?;
    let pod = pods.first().context("the Ingress has no proxy")?;
    Ok(pod.condition("Ready")["lastTransitionTime"].text().parse()?)
}

/// The Secret is made only once the name is claimed.
fn certificate_prepared_at(t: &Trial, host: &str) -> Result<Timestamp> {
    let secret = t.cluster.get("Secret", &format!("{host}.{}", t.suffix()))?.context("there is no certificate")?;
    Ok(secret["metadata"]["creationTimestamp"].text().parse()?)
}

fn answers(outcomes: &[Outcome]) -> impl Iterator<Item = &Outcome> {
    outcomes.iter().filter(|outcome| outcome.error.is_none())
}

/// The end of the last answer ahead of the last failure, or of any answer if none failed.
fn last_answer_before(outcomes: &[Outcome], failed: &[Timestamp]) -> Option<Timestamp> {
    let last_failure = failed.iter().max().copied().unwrap_or(Timestamp::MAX);
    answers(outcomes).filter(|it| it.ended < last_failure).map(|it| it.ended).max()
}

fn direction(to: Place) -> &'static str {
    match to {
        Place::Standalone => "group to standalone",
        Place::Group => "standalone to group",
    }
}

fn url(t: &Trial, host: &str) -> String {
    format!("https://{host}.{}/", t.suffix())
}
