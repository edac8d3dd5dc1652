//! 10,000 namespaces under TenantPolicies, against a tenth of them.

use anyhow::Result;
use serde_json::json;

use crate::process::{cpu_seconds, peak_mebibytes};
use crate::readiness::Readiness;
use crate::report::{Target, compare, heading, judge};
use crate::workload::{self, create_all, in_namespace};
use crate::{Bench, contender};

const NAMESPACES: usize = 10_000;
const NAMESPACES_PER_POLICY: usize = 100;
const NAMESPACES_PER_SERVICE: usize = 10;
const SERVICES_PER_GROUP: usize = 100;

struct Run {
    cpu_seconds: f64,
    peak_mebibytes: f64,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let count = bench.scaled(NAMESPACES);
    heading(&format!("namespaces: {count} under policies, every tenth with an egress Service"), ["all", "a tenth"]);
    let (tenth, whole) = (run(bench, count.div_ceil(10))?, run(bench, count)?);
    compare("CPU, s", (&whole, Some(&tenth)), |run| run.cpu_seconds, Target::AtMost(11.0));
    judge("peak memory, MiB", whole.peak_mebibytes, Target::AtMost(256.0));
    Ok(())
}

/// Half of the namespaces are there before the Services, and half come while those are served.
fn run(bench: &Bench, count: usize) -> Result<Run> {
    let sandbox = bench.ours.sandbox()?;
    workload::add_router(&sandbox);
    let operator = bench.ours.start(&sandbox)?;
    let readiness = Readiness::follow(&sandbox, &["ProxyGroup", "Service"])?;

    let (policies, services) = (count.div_ceil(NAMESPACES_PER_POLICY), count / NAMESPACES_PER_SERVICE);
    let groups = services.div_ceil(SERVICES_PER_GROUP);
    let name = |index: usize| format!("tenant-{index}");
    let namespace = |index| {
        let mut namespace = workload::namespace(&name(index));
        namespace["metadata"]["labels"] = json!({"team": format!("team-{}", index % policies)});
        namespace
    };
    create_all(&sandbox, &Vec::from_iter((0..policies).map(workload::tenant_policy)))?;
    create_all(&sandbox, &Vec::from_iter((0..count / 2).map(namespace)))?;

    let mut objects = Vec::from_iter((0..groups).map(|index| workload::group("egress", index)));
    for index in 0..services {
        objects.push(in_namespace(workload::egress_service(index, index % groups), &name(index)));
    }
    create_all(&sandbox, &objects)?;
    readiness.wait(&objects, bench.limit)?;
    create_all(&sandbox, &Vec::from_iter((count / 2..count).map(namespace)))?;
    contender::await_rest(&operator, bench.limit)?;
    Ok(Run { cpu_seconds: cpu_seconds(operator.pid())?, peak_mebibytes: peak_mebibytes(operator.pid())? })
}
