//! Rolling out groups, egress Services and Ingresses among unrelated Services, against the official operator.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tailkeeper_sandbox::{Operator, Sandbox};

use crate::Bench;
use crate::contender::{self, Contender, CpuTimes, compare_cpu};
use crate::process::{cores, cpu_seconds, peak_mebibytes};
use crate::report::{Target, compare, heading, judge};
use crate::rollout::{self, Rollout};
use crate::workload::Workload;

pub const GROUPS: usize = 100;
/// Work that an operator puts off until all is Ready still counts.
const AFTERMATH: Duration = Duration::from_secs(5);

pub struct Run {
    pub rollout: Rollout,
    /// From the first create until all is Ready.
    pub meanwhile: CpuTimes,
    /// From the operator's start to the end of the aftermath, like the three below.
    pub cpu_seconds: f64,
    pub requests: usize,
    writes: usize,
    pub peak_mebibytes: f64,
    pub tally: String,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let workload = Workload::fleet(bench.scaled(GROUPS));
    let (groups, services, ingresses) = (workload.groups(), workload.services(), workload.ingresses());
    let title = format!("{groups} ProxyGroups, {services} egress Services and {ingresses} Ingresses");
    heading(&format!("fleet: {title} among {} Services", workload.unrelated()), ["tailkeeper", "official"]);
    let ours = run(&bench.ours, workload, bench.limit)?.0;
    let official = bench.official.as_ref().map(|official| run(official, workload, bench.limit)).transpose()?;
    let official = official.map(|(run, _)| run);

    let both = (&ours, official.as_ref());
    compare("time until all is Ready, s", both, |run| run.rollout.elapsed.as_secs_f64(), Target::None);
    compare("CPU, s", both, |run| run.cpu_seconds, Target::AtMost(0.1));
    compare("API requests", both, |run| run.requests as f64, Target::None);
    compare("peak memory, MiB", both, |run| run.peak_mebibytes, Target::AtMost(0.3));
    compare("writes among the requests", both, |run| run.writes as f64, Target::None);
    compare("time to create the objects, s", both, |run| run.rollout.creating.as_secs_f64(), Target::None);
    compare_cpu(both, |run| &run.meanwhile);
    let cores = cores()?.len() as f64;
    let seconds = |run: &Run| run.rollout.elapsed.as_secs_f64();
    compare("cores busy meanwhile, %", both, |run| 100.0 * run.meanwhile.total() / cores / seconds(run), Target::None);
    println!("  tailkeeper: {}", ours.tally);
    if let Some(Run { tally, rollout, .. }) = &official {
        println!("  official: {tally}");
        judge(
            "objects that the official operator left stalled",
            rollout.woken.values().sum::<usize>() as f64,
            Target::None,
        );
        rollout.woken.iter().for_each(|(faults, count)| println!("  woken: {count} {faults}"));
        if !rollout.is_whole {
            println!("  The official operator did not finish, so its figures are lower bounds. {}", rollout.progress());
        }
    }
    Ok(())
}

/// A cluster whose roll-out is over.
pub struct Settled {
    pub operator: Arc<Operator>,
    pub sandbox: Sandbox,
}

pub fn run(contender: &Contender, workload: Workload, limit: Duration) -> Result<(Run, Settled)> {
    let is_ours = matches!(contender, Contender::Ours(_));
    let sandbox = contender.sandbox()?;
    workload.furnish(&sandbox)?;
    let operator = contender.start(&sandbox)?;
    let before = CpuTimes::now(&sandbox, &operator)?;
    let rollout = rollout::run(workload, &sandbox, &operator, limit)?;
    let meanwhile = CpuTimes::now(&sandbox, &operator)?.since(&before);
    std::thread::sleep(AFTERMATH);
    if is_ours {
        contender::await_rest(&operator, limit)?;
    }

    let (cpu_seconds, peak_mebibytes) = (cpu_seconds(operator.pid())?, peak_mebibytes(operator.pid())?);
    let requests = contender::requests(&sandbox)?;
    if is_ours || rollout.is_whole {
        rollout.verify(&sandbox)?;
    }
    let run = Run {
        rollout,
        meanwhile,
        cpu_seconds,
        peak_mebibytes,
        requests: requests.len(),
        writes: requests.iter().filter(|event| contender::is_write(event)).count(),
        tally: contender::tally(&requests),
    };
    Ok((run, Settled { operator, sandbox }))
}
