//! What the webhook adds to a dry-run Ingress create.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{Operator, Sandbox, patience};

use crate::contender::{CpuTimes, compare_cpu};
use crate::load::{SHOP, dry_run_create};
use crate::process::poll;
use crate::report::{Latencies, Target, compare, heading};
use crate::{Bench, workload};

/// Ingresses reach no mutating webhook.
const CONFIGURATION: &str = "ValidatingWebhookConfiguration";
/// The configurations take turns on one API server, so that a drift in its speed strikes all.
const ROUNDS: usize = 25;

pub fn measure(bench: &Bench) -> Result<()> {
    heading("dry-run: an Ingress create through the API server", ["tailkeeper", "no webhook"]);
    let sandbox = bench.ours.sandbox()?;
    let cluster = sandbox.cluster();
    workload::create_all(&sandbox, &[workload::group("ingress", 0), workload::backend(SHOP)])?;
    let operator = bench.ours.start(&sandbox)?;
    let webhooks =
        cluster.get(CONFIGURATION, "tailkeeper")?.context("the webhook is not installed")?["webhooks"].take();

    let valid = workload::ingress(SHOP, "ingress-0");
    let mut invalid = valid.clone();
    invalid["spec"]["tls"][0]["hosts"] = json!([SHOP, "store"]);
    let mut unconditional = webhooks.clone();
    unconditional.as_array_mut().into_iter().flatten().for_each(|webhook| webhook["matchConditions"] = Value::Null);
    let mut rounds = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (webhooks, rounds) in [&webhooks, &Value::Null, &unconditional].into_iter().zip(&mut rounds) {
            cluster.patch(CONFIGURATION, "tailkeeper", &json!({"webhooks": webhooks}))?;
            let is_in_force = || match dry_run_create(&sandbox, &invalid) {
                Ok(_) => webhooks.is_null(),
                Err(error) => !webhooks.is_null() && error.code == 422,
            };
            poll("the API server to load its webhooks", patience(), is_in_force)?;
            round(&sandbox, &operator, &valid, bench.scaled(40))?;
            rounds.push(round(&sandbox, &operator, &valid, bench.scaled(200))?);
            ensure!(is_in_force(), "the webhook's verdict changed during a round");
        }
    }

    let [with, without, unconditional] = rounds.map(|rounds| {
        let (latencies, times): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        anyhow::Ok((Latencies::new(latencies.concat())?, times.into_iter().reduce(CpuTimes::plus).context("no round")?))
    });
    let both = (&with?, Some(&without?));
    compare("median, ms", both, |(all, _)| all.percentile(50), Target::AtMost(1.5));
    compare("p99, ms", both, |(all, _)| all.percentile(99), Target::None);
    compare("requests", both, |(all, _)| all.count(), Target::None);
    compare_cpu(both, |(_, times)| times);
    let both = (&unconditional?, both.1);
    compare("without match conditions: median, ms", both, |(all, _)| all.percentile(50), Target::None);
    Ok(())
}

fn round(sandbox: &Sandbox, operator: &Operator, ingress: &Value, count: usize) -> Result<(Vec<Duration>, CpuTimes)> {
    let create = |_| {
        let started = Instant::now();
        let reply = dry_run_create(sandbox, ingress)?;
        let latency = started.elapsed();
        ensure!(reply.warnings.is_empty(), "a valid Ingress got warnings: {:?}", reply.warnings);
        Ok(latency)
    };
    let before = CpuTimes::now(sandbox, operator)?;
    let latencies = (0..count).map(create).collect::<Result<_>>()?;
    Ok((latencies, CpuTimes::now(sandbox, operator)?.since(&before)))
}
