//! Ingress reviews a second on one core, against OPA.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tailkeeper_sandbox::{Sandbox, patience};

use crate::load::{self, Review, SERVER_NAME, SHOP, Server};
use crate::process::{cores, cpu_seconds, on_core, peak_mebibytes, poll};
use crate::report::{Latencies, Target, compare, heading};
use crate::{Bench, workload};

const CONNECTIONS: usize = 16;
/// The servers take turns, so that a drift in the machine's speed strikes both.
const ROUNDS: usize = 3;

/// One server's totals.
struct Side {
    server: Server,
    pid: u32,
    latencies: Vec<Duration>,
    server_cpu: f64,
    generator_cpu: f64,
}

impl Side {
    fn round(&mut self, reviews: &[Review], span: Duration) -> Result<()> {
        self.server.load(reviews, CONNECTIONS, span / 5)?;
        let (server, generator) = (cpu_seconds(self.pid)?, cpu_seconds(std::process::id())?);
        self.latencies.extend(self.server.load(reviews, CONNECTIONS, span)?);
        self.server_cpu += cpu_seconds(self.pid)? - server;
        self.generator_cpu += cpu_seconds(std::process::id())? - generator;
        Ok(())
    }
}

pub fn measure(bench: &Bench) -> Result<()> {
    heading("reviews: Ingress reviews on one core, 16 TLS connections", ["tailkeeper", "OPA"]);
    let [server_core, generator_core, ..] = cores()?[..] else { bail!("this row needs two cores") };
    let sandbox = bench.ours.sandbox()?;
    workload::create_all(&sandbox, &[workload::group("ingress", 0), workload::backend(SHOP)])?;
    let reviews = load::reviews(&sandbox)?;

    let issued = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
    let certificate = sandbox.write_file("review.crt", issued.cert.pem())?;
    let tls = [certificate, sandbox.write_file("review.key", issued.signing_key.serialize_pem())?];
    let spec = bench.ours.spec().env("TAILKEEPER_TLS_CERT_FILE", &tls[0].to_string_lossy());
    let spec = spec.env("TAILKEEPER_TLS_KEY_FILE", &tls[1].to_string_lossy());
    let operator = on_core(server_core, || sandbox.start_operator(&spec))?;
    let opa = bench.opa.as_ref().map(|opa| on_core(server_core, || Opa::start(&sandbox, opa, &tls))).transpose()?;

    let side = |addr, path, pid| {
        let server = Server { addr, path, ca_pem: issued.cert.pem() };
        Side { server, pid, latencies: Vec::new(), server_cpu: 0.0, generator_cpu: 0.0 }
    };
    let mut sides = vec![side(operator.webhook_addr(), "/validate", operator.pid())];
    sides.extend(opa.as_ref().map(|opa| side(opa.addr, "/", opa.process.id())));
    let span = bench.scaled_time(5);
    for _ in 0..ROUNDS {
        on_core(generator_core, || sides.iter_mut().try_for_each(|side| side.round(&reviews, span)))?;
    }

    let seconds = span.as_secs_f64() * ROUNDS as f64;
    let finish =
        |mut side: Side| Ok((Latencies::new(std::mem::take(&mut side.latencies))?, peak_mebibytes(side.pid)?, side));
    let results = sides.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
    let both = (&results[0], results.get(1));
    compare("reviews a second", both, |(all, ..)| all.count() / seconds, Target::AtLeast(4.0));
    compare("p99, ms", both, |(all, ..)| all.percentile(99), Target::AtMost(0.25));
    compare("median, ms", both, |(all, ..)| all.percentile(50), Target::None);
    compare("peak memory, MiB", both, |(_, memory, _)| *memory, Target::None);
    compare("server's core busy, %", both, |(.., side)| 100.0 * side.server_cpu / seconds, Target::None);
    compare("generator's core busy, %", both, |(.., side)| 100.0 * side.generator_cpu / seconds, Target::None);
    println!("  A review has {} bytes.", reviews[0].body.to_string().len());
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
