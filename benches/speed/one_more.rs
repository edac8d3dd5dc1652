//! What one more Ingress, egress Service or route costs on a group of 1,000, against one of 100.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tailkeeper_sandbox::{Operator, Sandbox, gateway_crds};

use crate::Bench;
use crate::contender::Contender;
use crate::process::{cpu_seconds, poll};
use crate::readiness::Readiness;
use crate::report::{Target, compare, heading};
use crate::workload::{self, create_all, site};

const SIZES: [usize; 2] = [1000, 100];
/// The last so many are added one by one.
const SAMPLES: usize = 20;
/// How many the official operator is given at a time. With more, it spends its time on conflicts.
const OFFICIAL_BATCH: usize = 50;
/// An operator is done once it has used under 2% of a core for this long.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Member {
    Ingress,
    Egress,
    Route,
}

impl Member {
    fn kind(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::Egress => "Service",
            Self::Route => "HTTPRoute",
        }
    }

    fn object(self, index: usize) -> Value {
        match self {
            Self::Ingress => workload::ingress(&site(index), "ingress-0"),
            Self::Egress => workload::egress_service(index, 0),
            Self::Route => workload::route(&site(index)),
        }
    }
}

pub fn measure(bench: &Bench, member: Member) -> Result<()> {
    let kind = member.kind();
    let [large, small] = SIZES.map(|size| bench.scaled(size));
    heading(&format!("one more {kind}, among {large} against among {small}"), ["all", "a tenth"]);
    let ours = milliseconds_each(bench, &bench.ours, member, large)?;
    let among_few = milliseconds_each(bench, &bench.ours, member, small)?;
    compare("CPU, ms", (&ours, Some(&among_few)), |time| *time, Target::AtMost(2.0));

    if let Some(official) = &bench.official
        && member != Member::Route
    {
        // The official operator slows down so much that the larger size would dominate the whole run.
        heading(&format!("one more {kind}, ours among {large} and theirs among {small}"), ["tailkeeper", "official"]);
        let theirs = milliseconds_each(bench, official, member, small)?;
        compare("CPU, ms", (&ours, Some(&theirs)), |time| *time, Target::AtMost(0.1));
    }
    Ok(())
}

/// The operator's CPU time for each of the last objects that bring a group to this size.
fn milliseconds_each(bench: &Bench, contender: &Contender, member: Member, size: usize) -> Result<f64> {
    let sandbox = match member {
        Member::Route => Sandbox::builder().with_objects(gateway_crds()?).start()?,
        _ => contender.sandbox()?,
    };
    workload::add_router(&sandbox);
    if member != Member::Egress {
        create_all(&sandbox, &Vec::from_iter((0..size).flat_map(|index| workload::ready_backend(&site(index)))))?;
    }
    let operator = contender.start(&sandbox)?;
    let readiness = Readiness::follow(&sandbox, &["ProxyGroup", member.kind()])?;
    let add = |objects: &[Value]| {
        create_all(&sandbox, objects)?;
        readiness.wait(objects, bench.limit)
    };
    add(&[workload::group(if member == Member::Egress { "egress" } else { "ingress" }, 0)])?;
    if member == Member::Route {
        sandbox.cluster().apply(&workload::gateway_class())?;
        sandbox.cluster().create(&workload::gateway("ingress-0"))?;
    }

    let objects = Vec::from_iter((0..size).map(|index| member.object(index)));
    let (earlier, samples) = objects.split_at(size - SAMPLES.min(size / 2));
    for batch in earlier.chunks(if operator.is_official() { OFFICIAL_BATCH } else { size }) {
        add(batch)?;
    }
    await_quiet(&operator, 4 * QUIET, bench.limit)?;

    let before = cpu_seconds(operator.pid())?;
    for sample in samples.chunks(1) {
        add(sample)?;
        await_quiet(&operator, QUIET, bench.limit)?;
    }
    Ok(1e3 * (cpu_seconds(operator.pid())? - before) / samples.len() as f64)
}

fn await_quiet(operator: &Operator, period: Duration, limit: Duration) -> Result<()> {
    poll("the operator to rest", limit, || {
        let Ok(before) = cpu_seconds(operator.pid()) else { return false };
        std::thread::sleep(period);
        cpu_seconds(operator.pid()).is_ok_and(|after| after - before < 0.02 * period.as_secs_f64())
    })
}
