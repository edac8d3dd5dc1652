//! How soon a new object and a proxy's news are attended to, while others create ten objects a second.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox};

use crate::readiness::Readiness;
use crate::report::{Latencies, Target, heading, judge};
use crate::workload::{self, create_all, site};
use crate::{Bench, contender};

/// Half are Ingresses and half egress Services, each half on one group. As many are there before.
const CREATES: usize = 600;
const CREATE_INTERVAL: Duration = Duration::from_millis(100);
const NEWS_INTERVAL: Duration = Duration::from_millis(300);
const WITHIN_A_SECOND: Target = Target::AtMost(1000.0);

pub fn measure(bench: &Bench) -> Result<()> {
    let count = bench.scaled(CREATES);
    heading(&format!("busy: {count} creates, ten a second, on two groups that have as many"), ["tailkeeper", ""]);
    let sandbox = bench.ours.sandbox()?;
    workload::add_router(&sandbox);
    create_all(&sandbox, &Vec::from_iter((0..count).flat_map(|index| workload::ready_backend(&site(index)))))?;
    let operator = bench.ours.start(&sandbox)?;
    let readiness = Readiness::follow(&sandbox, &["ProxyGroup", "Ingress", "Service"])?;

    let pair = |index| [workload::ingress(&site(index), "ingress-0"), workload::egress_service(index, 0)];
    let objects = Vec::from_iter((0..count).flat_map(pair));
    let (earlier, measured) = objects.split_at(count);
    for batch in [&[workload::group("ingress", 0), workload::group("egress", 0)], earlier] {
        create_all(&sandbox, batch)?;
        readiness.wait(batch, bench.limit)?;
    }
    contender::await_rest(&operator, bench.limit)?;

    let (created, news) = std::thread::scope(|scope| {
        let creator = scope.spawn(|| create_steadily(&sandbox, measured));
        let news = time_news(&sandbox, || creator.is_finished());
        (creator.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), news)
    });
    readiness.wait(measured, bench.limit)?;

    let (mut first_writes, mut until_ready) = (Vec::new(), Vec::new());
    for (object, created) in measured.iter().zip(created?) {
        let times = readiness.of(object);
        first_writes.push(times.written.context("an object was never written")? - created);
        until_ready.push(times.ready.context("an object is not Ready")? - created);
    }
    for (name, samples, target) in [
        ("a new object's first write", first_writes, WITHIN_A_SECOND),
        ("a state Secret's news in status", news?, WITHIN_A_SECOND),
        ("a new object is Ready", until_ready, Target::None),
    ] {
        let latencies = Latencies::new(samples)?;
        judge(&format!("{name}, median, ms"), latencies.percentile(50), Target::None);
        judge(&format!("{name}, p99, ms"), latencies.percentile(99), target);
    }
    Ok(())
}

/// Returns when each create was sent.
fn create_steadily(sandbox: &Sandbox, objects: &[Value]) -> Result<Vec<Instant>> {
    let (mut due, mut sent) = (Instant::now(), Vec::new());
    for object in objects {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        sent.push(Instant::now());
        sandbox.cluster().create(object)?;
        due += CREATE_INTERVAL;
    }
    Ok(sent)
}

/// Gives a replica of each busy group in turn another address, and times that until the group's status has it.
fn time_news(sandbox: &Sandbox, is_over: impl Fn() -> bool) -> Result<Vec<Duration>> {
    let mut samples = Vec::new();
    while !is_over() {
        let group = ["ingress-0", "egress-0"][samples.len() % 2];
        let address = format!("100.99.{}.{}", samples.len() / 256, samples.len() % 256);
        let patch = json!({"stringData": {"device_ips": json!([address]).to_string()}});
        let started = Instant::now();
        sandbox.cluster().patch("Secret", &format!("{group}-1"), &patch)?;

        let mut has_address = |group: Option<&Value>| {
            let devices = group.map(|group| group["status"]["devices"].items()).unwrap_or_default();
            devices.iter().any(|device| device["tailnetIPs"][0] == address)
        };
        sandbox.cluster().wait("ProxyGroup", group, &mut has_address)?;
        samples.push(started.elapsed());
        std::thread::sleep(NEWS_INTERVAL);
    }
    Ok(samples)
}
