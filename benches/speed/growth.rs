//! A large cluster against a tenth of it, and a restart in it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use tailkeeper_sandbox::{Call, ObjectExt, patience};

use crate::fleet::{self, Settled};
use crate::load::{self, Review, Server};
use crate::process::{peak_mebibytes, poll};
use crate::report::{Latencies, Target, compare, heading, judge};
use crate::workload::{self, Workload};
use crate::{Bench, commands, contender};

/// What counts as flat.
const FLAT: Target = Target::AtMost(1.25);
/// The two webhooks take turns, so that a drift in the machine's speed strikes both.
const ROUNDS: u32 = 20;

pub fn measure(bench: &Bench) -> Result<()> {
    let [tenth, whole] = [fleet::GROUPS / 10, fleet::GROUPS].map(|groups| Workload::large(bench.scaled(groups)));
    let (ours, others) = (whole.services() + whole.ingresses(), whole.unrelated());
    heading(&format!("growth: {ours} Services and Ingresses among {others} others"), ["all", "a tenth"]);
    let run = |workload| fleet::run(&bench.ours, workload, 10 * bench.limit);
    let ((tenth, small), (whole, large)) = (run(tenth)?, run(whole)?);
    let both = (&whole, Some(&tenth));
    compare("CPU, s", both, |run| run.cpu_seconds, Target::AtMost(11.0));
    compare("API requests", both, |run| run.requests as f64, Target::AtMost(11.0));
    compare("time until all is Ready, s", both, |run| run.rollout.elapsed.as_secs_f64(), Target::None);
    judge("peak memory, MiB", whole.peak_mebibytes, Target::AtMost(256.0));
    contender::compare_cpu(both, |run| &run.meanwhile);
    println!("  all: {}\n  a tenth: {}", whole.tally, tenth.tally);
    restart(&large, bench.limit)?;
    commands::measure(&bench.binary, &large.sandbox)?;

    let (webhooks, mut latencies) = ([webhook(&large)?, webhook(&small)?], [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for ((server, reviews), latencies) in webhooks.iter().zip(&mut latencies) {
            latencies.extend(server.load(reviews, 1, bench.scaled_time(5) / ROUNDS)?);
        }
    }
    let [whole, tenth] = latencies.map(Latencies::new);
    let both = (&whole?, Some(&tenth?));
    compare("review latency, median, ms", both, |all| all.percentile(50), FLAT);
    compare("review latency, p99, ms", both, |all| all.percentile(99), Target::None);
    Ok(())
}

fn restart(Settled { sandbox, operator }: &Settled, limit: Duration) -> Result<()> {
    operator.stop()?;
    let (earlier, tailnet) = (contender::requests(sandbox)?.len(), sandbox.tailnet().traffic());
    let (mark, started) = (tailnet.mark(), Instant::now());
    operator.restart()?;
    judge("after a restart: ready, s", started.elapsed().as_secs_f64(), Target::AtMost(10.0));
    poll("the first pass", limit, || contender::passes(operator).is_ok_and(|count| count > 0.0))?;
    contender::await_rest(operator, limit)?;
    judge("after a restart: every pass made, s", started.elapsed().as_secs_f64(), Target::None);
    judge("after a restart: peak memory, MiB", peak_mebibytes(operator.pid())?, Target::AtMost(256.0));
    let mut writes = contender::requests(sandbox)?.split_off(earlier);
    writes.retain(|event| contender::is_write(event) && event["objectRef"]["resource"] != "leases");
    let calls = tailnet.since(mark).into_iter().filter(Call::is_write).count();
    judge("after a restart: writes", (writes.len() + calls) as f64, Target::AtMost(0.0));
    if !writes.is_empty() {
        println!("  {}", contender::tally(&writes));
    }
    Ok(())
}

fn webhook(Settled { sandbox, operator }: &Settled) -> Result<(Server, Vec<Review>)> {
    workload::create_all(sandbox, &[workload::backend(load::SHOP)])?;
    let configuration = sandbox.cluster().get("ValidatingWebhookConfiguration", "tailkeeper")?.context("no webhook")?;
    let bundle = BASE64_STANDARD.decode(configuration["webhooks"][0]["clientConfig"]["caBundle"].text())?;
    let server = Server { addr: operator.webhook_addr(), path: "/validate", ca_pem: String::from_utf8(bundle)? };
    let reviews = load::reviews(sandbox)?;
    poll("the backend to be known", patience(), || server.load(&reviews, 1, Duration::ZERO).is_ok())?;
    Ok((server, reviews))
}
