//! An Ingress moves from a proxy of its own to a group and back, under requests.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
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
    t.published(&t.apply(&t.ingress("/"))?, "hostname")?;

    t.laptop.ask(&url(t, t.name))?.answers(t.name, 30)?;
    keeping_the_name(t, Place::Group)?;
    let writers = certificate_secret(t, t.name)?["metadata"]["managedFields"].take();
    let is_copied = matches!(writers.items(), [only] if only["manager"] == "tailkeeper");
    ensure!(is_copied, "the group ordered a certificate of its own: {writers}");
    keeping_the_name(t, Place::Standalone)?;

    under_another_name(t, Place::Group, t.name, "move-second")?;
    under_another_name(t, Place::Standalone, "move-second", "move-third")
}

fn keeping_the_name(t: &Trial, to: Place) -> Result<()> {
    let outcomes = t.laptop.ask(&url(t, t.name))?.during(|| move_to(t, to, t.name))?;
    let mut answered: Vec<Timestamp> = answers(&outcomes).map(|outcome| outcome.ended).collect();
    answered.sort();
    let pauses = answered.iter().zip(answered.iter().skip(1));
    let (from, until) = pauses.max_by_key(|(from, until)| until.duration_since(**from)).context("nothing answered")?;
    let lost = outcomes.len() - answered.len();
    let gap = until.duration_since(*from).as_secs_f64();
    t.say(&format!("{}, same name: a gap of {gap:.1} s from {from:.1}, {lost} requests lost", direction(to)));

    if to == Place::Standalone {
        ensure!(*from >= proxy_started_at(t)?, "the name went before the proxy had started");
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
        Place::Standalone => proxy_started_at(t)?,
        // The Secret is made only once the name is claimed.
        Place::Group => certificate_secret(t, new)?["metadata"]["creationTimestamp"].text().parse()?,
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

fn proxy_started_at(t: &Trial) -> Result<Timestamp> {
    let labels = format!("tailscale.com/parent-resource-type=ingress,tailscale.com/parent-resource={}", t.name);
    let pods = t.cluster.list("Pod", &labels)?;
    let pod = pods.first().context("the Ingress has no proxy")?;
    Ok(pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"].text().parse()?)
}

fn certificate_secret(t: &Trial, host: &str) -> Result<Value> {
    t.cluster.get("Secret", &format!("{host}.{}", t.suffix()))?.context("there is no certificate")
}

fn answers(outcomes: &[Outcome]) -> impl Iterator<Item = &Outcome> {
    outcomes.iter().filter(|outcome| outcome.error.is_none())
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
