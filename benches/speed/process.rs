//! What Linux knows of a process.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// `USER_HZ`, the unit of times in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'));
    Ok(value.with_context(|| format!("{path} has no {name}"))?.trim().to_owned())
}

pub fn machine() -> Result<String> {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    let load = fs::read_to_string("/proc/loadavg")?.split(' ').take(3).collect::<Vec<_>>().join(" ");
    Ok(format!("{} cores of {model}; load average {load}", cores()?.len()))
}

/// User and system time since the process started.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(after_name.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// The time for which the host of a virtual machine has kept its cores from running.
pub fn stolen_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    Ok(stat.split_whitespace().nth(8).context("/proc/stat has no steal time")?.parse::<f64>()? / TICKS_PER_SECOND)
}

/// The highest resident set size since the process started.
pub fn peak_mebibytes(pid: u32) -> Result<f64> {
    Ok(field(&format!("/proc/{pid}/status"), "VmHWM")?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// The cores that this thread may use.
pub fn cores() -> Result<Vec<u32>> {
    let mut cores = Vec::new();
    for range in field("/proc/thread-self/status", "Cpus_allowed_list")?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<u32>()?..=last.parse()?);
    }
    Ok(cores)
}

/// Runs `work` on a thread that is tied to one core. The programs that it starts inherit that.
pub fn on_core<T: Send>(core: u32, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pinned = || {
        let thread = fs::read_link("/proc/thread-self")?;
        let mut taskset = Command::new("taskset");
        taskset.args(["-cp", &core.to_string()]).arg(thread.file_name().context("this thread has no ID")?);
        ensure!(taskset.output().context("run taskset")?.status.success(), "taskset refused core {core}");
        work()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Polls until `reached`, for at most `limit`.
pub fn poll(goal: &str, limit: Duration, mut reached: impl FnMut() -> bool) -> Result<()> {
    let started = Instant::now();
    while !reached() {
        if started.elapsed() > limit {
            bail!("waited {limit:?} for {goal}");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
