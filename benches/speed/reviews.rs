//! Ingress reviews on one core: against OPA, and while the leader plans.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tailkeeper_sandbox::{Operator, Sandbox, patience};

use crate::load::{self, Review, SERVER_NAME, SHOP, Server};
use crate::process::{cores, cpu_seconds, on_core, peak_mebibytes, poll};
use crate::report::{Latencies, Target, compare, heading, judge};
use crate::workload::{self, Workload};
use crate::{Bench, contender, wrk};

const CONNECTIONS: usize = 16;
/// The sides take turns, so that a drift in the machine's speed strikes both.
const ROUNDS: usize = 3;
const TENANT_POLICIES: usize = 100;

/// A cluster, and a certificate for every server.
struct Stage<'a> {
    bench: &'a Bench,
    sandbox: Sandbox,
    reviews: Vec<Review>,
    ca_pem: String,
    tls: [PathBuf; 2],
    server_core: u32,
    generator_core: u32,
}

/// One side's totals.
#[derive(Default)]
struct Side {
    latencies: Vec<Duration>,
    seconds: f64,
    server_cpu: f64,
    generator_cpu: f64,
    peak_mebibytes: f64,
    by_wrk: Vec<wrk::Round>,
}

impl<'a> Stage<'a> {
    fn new(bench: &'a Bench) -> Result<Self> {
        let [server_core, generator_core, ..] = cores()?[..] else { bail!("this row needs two cores") };
        let sandbox = bench.ours.sandbox()?;
        workload::create_all(&sandbox, &[workload::group("ingress", 0), workload::backend(SHOP)])?;
        workload::create_all(&sandbox, &Vec::from_iter((0..TENANT_POLICIES).map(workload::tenant_policy)))?;
        sandbox.cluster().patch(
            "Namespace",
            "default",
            &serde_json::json!({"metadata": {"labels": {"team": "team-0"}}}),
        )?;
        let issued = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
        let ca_pem = issued.cert.pem();
        let tls = [
            sandbox.write_file("review.crt", &ca_pem)?,
            sandbox.write_file("review.key", issued.signing_key.serialize_pem())?,
        ];
        Ok(Self { bench, reviews: load::reviews(&sandbox)?, sandbox, ca_pem, tls, server_core, generator_core })
    }

    fn start(&self, args: &[&str]) -> Result<Arc<Operator>> {
        let spec = self.bench.ours.spec().args(args).env("TAILKEEPER_TLS_CERT_FILE", &self.tls[0].to_string_lossy());
        let spec = spec.env("TAILKEEPER_TLS_KEY_FILE", &self.tls[1].to_string_lossy());
        on_core(self.server_core, || self.sandbox.start_operator(&spec))
    }

    fn server(&self, addr: SocketAddr, path: &'static str) -> Server {
        Server { addr, path, ca_pem: self.ca_pem.clone() }
    }

    fn round(&self, server: &Server, pid: u32, side: &mut Side) -> Result<()> {
        let span = self.bench.scaled_time(5);
        on_core(self.generator_core, || {
            server.load(&self.reviews, CONNECTIONS, span / 5)?;
            let (own, generator) = (cpu_seconds(pid)?, cpu_seconds(std::process::id())?);
            side.latencies.extend(server.load(&self.reviews, CONNECTIONS, span)?);
            side.server_cpu += cpu_seconds(pid)? - own;
            side.generator_cpu += cpu_seconds(std::process::id())? - generator;
            (side.seconds, side.peak_mebibytes) = (side.seconds + span.as_secs_f64(), peak_mebibytes(pid)?);
            Ok(())
        })
    }

    fn wrk_round(&self, server: &Server, side: &mut Side) -> Result<()> {
        let Some(binary) = &self.bench.wrk else { return Ok(()) };
        let round = || wrk::run(binary, &self.sandbox, server, &self.reviews, CONNECTIONS, self.bench.scaled_time(5));
        side.by_wrk.push(on_core(self.generator_core, round)?);
        Ok(())
    }
}

fn report(sides: Vec<Side>, p99: Target) -> Result<()> {
    let finish = |mut side: Side| Ok((Latencies::new(std::mem::take(&mut side.latencies))?, side));
    let results = sides.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
    let both = (&results[0], results.get(1));
    compare("reviews a second", both, |(all, side)| all.count() / side.seconds, Target::None);
    compare("p99, ms", both, |(all, _)| all.percentile(99), p99);
    if !results[0].1.by_wrk.is_empty() {
        compare("by wrk: reviews a second", both, |(_, side)| wrk::rate(&side.by_wrk), Target::None);
        compare("by wrk: p99, ms", both, |(_, side)| wrk::p99(&side.by_wrk), p99);
    }
    compare("median, ms", both, |(all, _)| all.percentile(50), Target::None);
    compare("slowest, ms", both, |(all, _)| all.percentile(100), Target::None);
    compare("peak memory, MiB", both, |(_, side)| side.peak_mebibytes, Target::None);
    compare("server's core busy, %", both, |(_, side)| 100.0 * side.server_cpu / side.seconds, Target::None);
    compare("generator's core busy, %", both, |(_, side)| 100.0 * side.generator_cpu / side.seconds, Target::None);
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<()> {
    heading("reviews: Ingress reviews on one core, 16 TLS connections", ["tailkeeper", "OPA"]);
    let stage = Stage::new(bench)?;
    let operator = stage.start(&[])?;
    contender::await_rest(&operator, bench.limit)?;
    let opa = bench.opa.as_ref().map(|opa| on_core(stage.server_core, || Opa::start(&stage.sandbox, opa, &stage.tls)));
    let opa = opa.transpose()?;
    let mut sides = vec![(stage.server(operator.webhook_addr(), "/validate"), operator.pid(), Side::default())];
    sides.extend(opa.as_ref().map(|opa| (stage.server(opa.addr, "/"), opa.process.id(), Side::default())));
    for _ in 0..ROUNDS {
        for (server, pid, side) in &mut sides {
            stage.round(server, *pid, side)?;
            stage.wrk_round(server, side)?;
        }
    }
    report(sides.into_iter().map(|(.., side)| side).collect(), Target::AtMost(0.2))?;
    judge("bytes in a review", stage.reviews[0].body.to_string().len() as f64, Target::None);
    Ok(())
}

/// The slow pass, made once a second, plans without writing. Writes would measure the API server's use of the cores.
pub fn measure_while_planning(bench: &Bench) -> Result<()> {
    let workload = Workload::one_group(bench.scaled(900));
    heading(&format!("planning: the same beside a group of {} Services", workload.services()), ["planning", "at rest"]);
    let stage = Stage::new(bench)?;
    workload.furnish(&stage.sandbox)?;
    let first = stage.start(&[])?;
    crate::rollout::run(workload, &stage.sandbox, &first, bench.limit)?.verify(&stage.sandbox)?;
    contender::await_rest(&first, bench.limit)?;
    first.stop()?;
    let (mut sides, mut passes) = (vec![Side::default(), Side::default()], 0.0);
    for _ in 0..ROUNDS {
        for (side, args) in sides.iter_mut().zip([&["--resync-seconds=1"][..], &[]]) {
            let operator = stage.start(args)?;
            if args.is_empty() {
                contender::await_rest(&operator, bench.limit)?;
            }
            poll("the first passes", patience(), || {
                contender::passes(&operator).is_ok_and(|it| it > workload.services() as f64)
            })?;
            let (before, started) = (contender::passes(&operator)?, std::time::Instant::now());
            stage.round(&stage.server(operator.webhook_addr(), "/validate"), operator.pid(), side)?;
            if !args.is_empty() {
                passes += (contender::passes(&operator)? - before) / started.elapsed().as_secs_f64() / ROUNDS as f64;
            }
            operator.stop()?;
        }
    }
    report(sides, Target::AtMost(2.0))?;
    judge("the reconciler's passes a second", passes, Target::None);
    Ok(())
}

struct Opa {
    process: Child,
    addr: SocketAddr,
}

impl Opa {
    fn start(sandbox: &Sandbox, binary: &Path, [certificate, key]: &[PathBuf; 2]) -> Result<Self> {
        let addr = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = sandbox.command(binary);
        // The version check is its telemetry. At its default level it logs every request.
        command.args(["run", "--server", "--skip-version-check", "--log-level=error"]);
        command
            .arg(format!("--addr={addr}"))
            .arg("--tls-cert-file")
            .arg(certificate)
            .arg("--tls-private-key-file")
            .arg(key);
        command
            .arg(sandbox.write_file("ingress.rego", include_str!("ingress.rego"))?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let opa = Self { process: command.spawn().with_context(|| format!("start {}", binary.display()))?, addr };
        poll("OPA to listen", patience(), || TcpStream::connect(addr).is_ok())?;
        Ok(opa)
    }
}

impl Drop for Opa {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
