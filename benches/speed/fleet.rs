//! Rolling out groups, egress Services and Ingresses among unrelated Services, against the official operator.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use tailkeeper_sandbox::{ObjectExt, Operator, Sandbox};

use crate::Bench;
use crate::contender::{self, Contender, CpuTimes, compare_cpu};
use crate::load::{self, Server};
use crate::process::{cores, cpu_seconds, peak_mebibytes};
use crate::report::{Latencies, Target, compare, heading};
use crate::workload::{self, Rollout, Workload};

pub const GROUPS: usize = 100;
/// Work that an operator puts off until all is Ready still counts.
const AFTERMATH: Duration = Duration::from_secs(5);

pub struct Run {
    rollout: Rollout,
    /// From the first create until all is Ready.
    meanwhile: CpuTimes,
    /// From the operator's start to the end of the aftermath, like the three below.
    pub cpu_seconds: f64,
    pub requests: usize,
    writes: usize,
    peak_mebibytes: f64,
    tally: String,
    /// Of the webhook on the settled cluster, if there is one.
    pub reviews: Option<Latencies>,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let workload = Workload::fleet(bench.scaled(GROUPS));
    let (groups, services, ingresses) = (workload.groups(), workload.services(), workload.ingresses());
    let title = format!("{groups} ProxyGroups, {services} egress Services and {ingresses} Ingresses");
    heading(&format!("fleet: {title} among {} Services", workload.unrelated()), ["tailkeeper", "official"]);
    let ours = our_run(bench)?;
    let official = bench.official.as_ref().map(|official| run(bench, official, workload)).transpose()?;

    let (both, third) = ((ours, official.as_ref()), Target::AtMost(1.0 / 3.0));
    let seconds = |run: &Run| run.rollout.elapsed.as_secs_f64();
    compare("time to all Ready, s", both, seconds, third);
    compare("CPU, s", both, |run| run.cpu_seconds, third);
    compare("API requests", both, |run| run.requests as f64, third);
    compare("peak memory, MiB", both, |run| run.peak_mebibytes, Target::AtMost(0.25));
    compare("writes among the requests", both, |run| run.writes as f64, Target::None);
    compare("time to create the objects, s", both, |run| run.rollout.creating.as_secs_f64(), Target::None);
    compare_cpu(both, |run| &run.meanwhile);
    let cores = cores()?.len() as f64;
    compare("cores busy meanwhile, %", both, |run| 100.0 * run.meanwhile.total() / cores / seconds(run), Target::None);
    println!("  tailkeeper: {}", ours.tally);
    if let Some(Run { tally, rollout, .. }) = &official {
        println!("  official: {tally}");
        if !rollout.is_whole {
            println!("  The official operator did not finish, so its figures are lower bounds. {}", rollout.progress());
        }
    }
    Ok(())
}

pub fn our_run(bench: &Bench) -> Result<&Run> {
    if let Some(run) = bench.our_fleet.get() {
        return Ok(run);
    }
    let run = run(bench, &bench.ours, Workload::fleet(bench.scaled(GROUPS)))?;
    Ok(bench.our_fleet.get_or_init(|| run))
}

pub fn run(bench: &Bench, contender: &Contender, workload: Workload) -> Result<Run> {
    let is_ours = matches!(contender, Contender::Ours(_));
    let sandbox = contender.sandbox()?;
    workload.furnish(&sandbox)?;
    let operator = contender.start(&sandbox)?;
    let before = CpuTimes::now(&sandbox, &operator)?;
    let rollout = workload.roll_out(&sandbox, bench.limit)?;
    let meanwhile = CpuTimes::now(&sandbox, &operator)?.since(&before);
    std::thread::sleep(AFTERMATH);

    let (cpu_seconds, peak_mebibytes) = (cpu_seconds(operator.pid())?, peak_mebibytes(operator.pid())?);
    let requests = contender::requests(&sandbox)?;
    if is_ours || rollout.is_whole {
        rollout.verify(&sandbox)?;
    }
    Ok(Run {
        rollout,
        meanwhile,
        cpu_seconds,
        peak_mebibytes,
        requests: requests.len(),
        writes: requests.iter().filter(|event| contender::is_write(event)).count(),
        tally: contender::tally(&requests),
        reviews: is_ours.then(|| review_latency(bench, &sandbox, &operator)).transpose()?,
    })
}

fn review_latency(bench: &Bench, sandbox: &Sandbox, operator: &Operator) -> Result<Latencies> {
    workload::create_all(sandbox, &[workload::backend(load::SHOP)])?;
    let configuration = sandbox.cluster().get("ValidatingWebhookConfiguration", "tailkeeper")?.context("no webhook")?;
    let bundle = BASE64_STANDARD.decode(configuration["webhooks"][0]["clientConfig"]["caBundle"].text())?;
    let server = Server { addr: operator.webhook_addr(), path: "/validate", ca_pem: String::from_utf8(bundle)? };
    let reviews = load::reviews(sandbox)?;
    crate::process::poll("the backend to be known", AFTERMATH, || server.load(&reviews, 1, Duration::ZERO).is_ok())?;
    Latencies::new(server.load(&reviews, 1, bench.scaled_time(3))?)
}
