//! The time and memory of the commands that read a whole cluster.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tailkeeper_sandbox::Sandbox;

use crate::process::peak_mebibytes;
use crate::report::{Target, judge};
use crate::workload;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

pub fn measure(binary: &Path, sandbox: &Sandbox) -> Result<()> {
    let manifest = sandbox.write_file("new.json", workload::ingress("new", "ingress-0").to_string())?;
    let (manifest, tailnet) = (manifest.to_string_lossy(), sandbox.tailnet().url());
    for args in [
        &["status"][..],
        &["plan", "--login-server", tailnet],
        &["doctor", "--login-server", tailnet],
        &["check", "--cluster", &manifest],
    ] {
        let started = Instant::now();
        let mut child = sandbox.command(binary).args(args).stdout(Stdio::null()).spawn()?;
        let mut peak = 0.0;
        while child.try_wait()?.is_none() {
            // A process that has just ended has no memory to read.
            peak = peak_mebibytes(child.id()).unwrap_or(peak);
            std::thread::sleep(SAMPLE_INTERVAL);
        }
        // 1 is a verdict on the cluster, and 2 a failure of the command.
        ensure!(matches!(child.wait()?.code(), Some(0 | 1)), "{} failed", args[0]);
        judge(&format!("{}: time, s", args[0]), started.elapsed().as_secs_f64(), Target::AtMost(5.0));
        judge(&format!("{}: peak memory, MiB", args[0]), peak, Target::AtMost(256.0));
    }
    Ok(())
}
