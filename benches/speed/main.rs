//! Measures tailkeeper beside OPA and the official operator. docs/contributing/benchmark.md has the method.

mod busy;
mod commands;
mod contender;
mod dry_run;
mod fleet;
mod growth;
mod idle;
mod load;
mod namespaces;
mod neighbour;
mod noisy;
mod one_more;
mod process;
mod readiness;
mod report;
mod restart;
mod reviews;
mod rollout;
mod workload;
mod wrk;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use contender::Contender;
use one_more::Member;
use tailkeeper_sandbox::Official;

/// Exits 0 if every reply and end state was right, whether or not the targets were met.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// OPA's binary
    #[arg(long, value_name = "FILE")]
    opa: Option<PathBuf>,
    /// wrk's binary, as a second load generator
    #[arg(long, value_name = "FILE")]
    wrk: Option<PathBuf>,
    /// How often to measure each row. With more than one, medians and ranges follow
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// The folder with the official k8s-operator and testcontrol
    #[arg(long, env = "TAILKEEPER_OFFICIAL_BIN", value_name = "FOLDER", requires = "official_deploy")]
    official_bin: Option<PathBuf>,
    /// Upstream's folder cmd/k8s-operator/deploy
    #[arg(long, env = "TAILKEEPER_OFFICIAL_DEPLOY", value_name = "FOLDER", requires = "official_bin")]
    official_deploy: Option<PathBuf>,
    /// The size of every count and duration. The targets are stated for 100
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    scale: u32,
    /// How long an operator may take to make the fleet Ready
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    limit: u64,
    /// Another build to measure
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_tailkeeper"), hide_default_value = true)]
    tailkeeper: PathBuf,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    Reviews,
    Planning,
    DryRun,
    Fleet,
    Restart,
    Idle,
    Growth,
    Namespaces,
    Neighbour,
    OneIngress,
    OneEgress,
    OneRoute,
    Busy,
}

/// What the rows share.
struct Bench {
    binary: PathBuf,
    ours: Contender,
    official: Option<Contender>,
    opa: Option<PathBuf>,
    wrk: Option<PathBuf>,
    scale: u32,
    limit: Duration,
}

impl Bench {
    fn scaled(&self, count: usize) -> usize {
        (count * self.scale as usize).div_ceil(100)
    }

    fn scaled_time(&self, seconds: u64) -> Duration {
        Duration::from_secs(seconds) * self.scale / 100
    }
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if !args.bench {
        return Ok(ExitCode::SUCCESS);
    }
    let peer = args.official_bin.zip(args.official_deploy);
    let official = peer.map(|(programs, deploy)| Official::enter(&programs, &deploy)).transpose()?;
    if args.opa.is_some() {
        tailkeeper_sandbox::isolate()?;
    }
    let bench = Bench {
        binary: args.tailkeeper.clone(),
        ours: Contender::Ours(args.tailkeeper),
        official: official.map(Contender::Official),
        opa: args.opa,
        wrk: args.wrk,
        scale: args.scale,
        limit: Duration::from_secs(args.limit),
    };
    println!("{}; scale {}%", process::machine()?, bench.scale);
    for (flag, is_missing) in [("--opa", bench.opa.is_none()), ("--official-bin", bench.official.is_none())] {
        if is_missing {
            println!("No {flag}: the rows of that peer measure tailkeeper alone.");
        }
    }

    let (started, mut code) = (Instant::now(), ExitCode::SUCCESS);
    let rows = if args.rows.is_empty() { Row::value_variants() } else { &args.rows };
    for row in std::iter::repeat_n(rows, args.runs).flatten() {
        let measure = match row {
            Row::Reviews => reviews::measure,
            Row::Planning => reviews::measure_while_planning,
            Row::DryRun => dry_run::measure,
            Row::Fleet => fleet::measure,
            Row::Restart => restart::measure,
            Row::Idle => idle::measure,
            Row::Growth => growth::measure,
            Row::Namespaces => namespaces::measure,
            Row::Neighbour => neighbour::measure,
            Row::OneIngress => |bench: &Bench| one_more::measure(bench, Member::Ingress),
            Row::OneEgress => |bench: &Bench| one_more::measure(bench, Member::Egress),
            Row::OneRoute => |bench: &Bench| one_more::measure(bench, Member::Route),
            Row::Busy => busy::measure,
        };
        let (row_started, stolen) = (Instant::now(), process::stolen_seconds()?);
        if let Err(error) = measure(&bench) {
            println!("  FAILED: {error:#}");
            code = ExitCode::FAILURE;
        }
        let available = row_started.elapsed().as_secs_f64() * process::cores()?.len() as f64;
        let share = (process::stolen_seconds()? - stolen) / available;
        report::judge("time taken by the machine's host, %", 100.0 * share, report::Target::None);
    }
    if args.runs > 1 {
        report::summarise();
    }
    println!("\nFinished in {:.0?}.", started.elapsed());
    Ok(code)
}
