//! How long a change takes from `apply` to the first request that it answers.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_sandbox::lab::Requests;

use crate::{
    egress,
    objects::cluster_url,
    trial::{Figure, Trial},
};

pub fn new_egress(t: &Trial) -> Result<()> {
    egress::start_on_a_group(t, 2)?;
    measure(t, "on a group", |round| {
        let name = format!("{}-{round}", t.name);
        delay(t, t.ask_from_pod(&cluster_url(&name))?, &t.on_group(t.egress(&name)), "server")
    })
}

pub fn changed_path(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress"}))?;
    // One name each, as a device and a Tailscale Service cannot share one.
    let ingress = |name: &str, path: &str| {
        let mut ingress = t.ingress(path);
        ingress["metadata"]["name"] = name.into();
        ingress["spec"]["tls"][0]["hosts"][0] = name.into();
        if name == t.name { t.on_group(ingress) } else { ingress }
    };
    let change = |subject: &str, name: &str| {
        let ask = |path: &str| t.laptop.ask(&format!("https://{name}.{}{path}", t.suffix()));
        t.apply(&ingress(name, "/first"))?;
        ask("/first")?.answers(t.name, 20)?;
        measure(t, subject, |round| {
            let path = format!("/round-{round}");
            delay(t, ask(&path)?, &ingress(name, &path), &format!("{} {path}", t.name))
        })
    };
    std::thread::scope(|threads| {
        let standalone = threads.spawn(|| change("standalone", "changed-path-standalone"));
        change("on a group", t.name).and(standalone.join().expect("a measurement does not panic"))
    })
}

fn measure(t: &Trial, subject: &str, round: impl Fn(usize) -> Result<f64>) -> Result<()> {
    let told = |number| round(number).inspect(|seconds| t.say(&format!("{subject}, round {number}: {seconds:.1} s")));
    t.record(subject, Figure::Delays((1..=t.rounds).map(told).collect::<Result<_>>()?));
    Ok(())
}

/// The requests are under way, and failing, before the clock starts.
pub fn delay(t: &Trial, mut requests: Requests, change: &Value, answer: &str) -> Result<f64> {
    requests.refusal("")?;
    let applied = Timestamp::now();
    t.apply(change)?;
    Ok(requests.answer(answer)?.ended.duration_since(applied).as_secs_f64())
}
