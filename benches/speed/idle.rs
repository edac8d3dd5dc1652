//! Settled groups, before and after a restart of the operator.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use tailkeeper_sandbox::Call;

use crate::Bench;
use crate::contender::{is_write, requests, tally};
use crate::process::{cpu_seconds, peak_mebibytes};
use crate::report::{Target, heading, judge};
use crate::workload::Workload;

const SETTLING: Duration = Duration::from_secs(5);

pub fn measure(bench: &Bench) -> Result<()> {
    let (workload, span) = (Workload::bare_groups(bench.scaled(100)), bench.scaled_time(15));
    let title = format!("idle: {} settled ProxyGroups, {span:?} before and after a restart", workload.groups());
    heading(&title, ["tailkeeper", ""]);
    let sandbox = bench.ours.sandbox()?;
    let operator = bench.ours.start(&sandbox)?;
    let rollout = crate::rollout::run(workload, &sandbox, &operator, bench.limit)?;
    rollout.verify(&sandbox)?;
    sleep(SETTLING);

    let (settled, tailnet) = (requests(&sandbox)?.len(), sandbox.tailnet().traffic());
    let (mark, cpu) = (tailnet.mark(), cpu_seconds(operator.pid())?);
    sleep(span);
    let (cpu, first_peak) = (cpu_seconds(operator.pid())? - cpu, peak_mebibytes(operator.pid())?);
    operator.restart()?;
    sleep(span.max(SETTLING));

    let (leases, writes): (Vec<_>, Vec<_>) = requests(&sandbox)?
        .into_iter()
        .skip(settled)
        .filter(is_write)
        .partition(|event| event["objectRef"]["resource"] == "leases");
    ensure!(operator.http_get("/metrics")?.1.contains("leader 1"), "the restarted operator does not lead");
    rollout.verify(&sandbox)?;
    judge("writes other than to the Lease", writes.len() as f64, Target::AtMost(0.0));
    judge(
        "writes to the Tailscale API",
        tailnet.since(mark).into_iter().filter(Call::is_write).count() as f64,
        Target::AtMost(0.0),
    );
    judge("peak memory with the roll-out, MiB", first_peak, Target::AtMost(40.0));
    judge("peak memory after the restart, MiB", peak_mebibytes(operator.pid())?, Target::AtMost(40.0));
    judge("writes to the Lease", leases.len() as f64, Target::None);
    judge("CPU before the restart, s", cpu, Target::None);
    if !writes.is_empty() {
        println!("  {}", tally(&writes));
    }
    Ok(())
}
