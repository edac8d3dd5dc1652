//! The fleet against a tenth of it.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use tailkeeper_sandbox::{ObjectExt, patience};

use crate::Bench;
use crate::fleet::{self, Settled};
use crate::load::{self, Review, Server};
use crate::process::poll;
use crate::report::{Latencies, Target, compare, heading};
use crate::workload::{self, Workload};

/// What counts as flat.
const FLAT: Target = Target::AtMost(1.25);
/// The two webhooks take turns, so that a drift in the machine's speed strikes both.
const ROUNDS: u32 = 20;

pub fn measure(bench: &Bench) -> Result<()> {
    heading("growth: ten times the objects", ["fleet", "a tenth"]);
    let run = |groups| fleet::run(bench, &bench.ours, Workload::fleet(bench.scaled(groups)));
    let ((tenth, small), (whole, large)) = (run(fleet::GROUPS / 10)?, run(fleet::GROUPS)?);
    let both = (&whole, Some(&tenth));
    compare("CPU, s", both, |run| run.cpu_seconds, Target::AtMost(12.0));
    compare("API requests", both, |run| run.requests as f64, Target::AtMost(12.0));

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

fn webhook(Settled { sandbox, operator }: &Settled) -> Result<(Server, Vec<Review>)> {
    workload::create_all(sandbox, &[workload::backend(load::SHOP)])?;
    let configuration = sandbox.cluster().get("ValidatingWebhookConfiguration", "tailkeeper")?.context("no webhook")?;
    let bundle = BASE64_STANDARD.decode(configuration["webhooks"][0]["clientConfig"]["caBundle"].text())?;
    let server = Server { addr: operator.webhook_addr(), path: "/validate", ca_pem: String::from_utf8(bundle)? };
    let reviews = load::reviews(sandbox)?;
    poll("the backend to be known", patience(), || server.load(&reviews, 1, Duration::ZERO).is_ok())?;
    Ok((server, reviews))
}
