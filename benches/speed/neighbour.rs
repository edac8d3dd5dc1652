//! How long a team's edits take to reach its proxies' config, beside the worst namespace that the limits admit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tailkeeper_api::annotations::{FUNNEL, PROXY_GROUP};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, gateway_crds};

use crate::noisy::Noisy;
use crate::process::peak_mebibytes;
use crate::report::{Latencies, Target, heading, judge};
use crate::{Bench, contender, workload};

const GROUP: &str = "ingress-0";
/// The team's Ingress on the group, and its backend.
const SHOP: &str = "shop";
/// The team's standalone Ingress.
const PUBLIC: &str = "public";
const ROUNDS: usize = 9;
/// No further round starts after this long, so that a slow operator does not make the row slow.
const TIME_LIMIT: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_secs(1);
const WITHIN_A_SECOND: Target = Target::AtMost(1000.0);

/// How long each of the team's edits took.
#[derive(Default)]
struct Samples {
    path_edits: Vec<Duration>,
    funnel_closings: Vec<Duration>,
}

pub fn measure(bench: &Bench) -> Result<()> {
    heading("neighbour: a team's edits beside the worst namespace", ["tailkeeper", ""]);
    let sandbox = Sandbox::builder().with_objects(gateway_crds()?).start()?;
    let operator = bench.ours.start(&sandbox)?;
    create_team(&sandbox)?;
    contender::await_rest(&operator, bench.limit)?;
    let noisy = Noisy::create(bench, &sandbox, GROUP)?;

    let stop = AtomicBool::new(false);
    let (samples, edits) = std::thread::scope(|scope| {
        let editor = scope.spawn(|| noisy.keep_editing(&sandbox, &stop));
        let samples = time_edits(&sandbox);
        stop.store(true, Ordering::Relaxed);
        (samples, editor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });

    let Samples { path_edits, funnel_closings } = samples?;
    for (edit, samples) in [("a path edit", path_edits), ("closing Funnel", funnel_closings)] {
        let latencies = Latencies::new(samples)?;
        judge(&format!("{edit}, median, ms"), latencies.percentile(50), WITHIN_A_SECOND);
        judge(&format!("{edit}, worst, ms"), latencies.percentile(100), WITHIN_A_SECOND);
    }
    judge("peak memory, MiB", peak_mebibytes(operator.pid())?, Target::AtMost(256.0));
    judge("the neighbour's edits", edits? as f64, Target::None);
    judge("the neighbour's objects that were denied", noisy.denied as f64, Target::None);
    Ok(())
}

/// Creates the group and the team's two Ingresses, and waits until the one on the group is served.
fn create_team(sandbox: &Sandbox) -> Result<()> {
    let mut public = workload::ingress(SHOP, GROUP);
    public["metadata"]["name"] = json!(PUBLIC);
    public["spec"]["tls"][0]["hosts"] = json!([PUBLIC]);
    if let Some(annotations) = public["metadata"]["annotations"].as_object_mut() {
        annotations.remove(PROXY_GROUP);
    }
    for object in [workload::group("ingress", 0), workload::backend(SHOP), workload::ingress(SHOP, GROUP), public] {
        sandbox.cluster().create(&object)?;
    }
    await_path(sandbox, "/api")
}

fn time_edits(sandbox: &Sandbox) -> Result<Samples> {
    let mut samples = Samples::default();
    let started = Instant::now();
    for round in 0..ROUNDS {
        if started.elapsed() > TIME_LIMIT {
            break;
        }
        samples.path_edits.push(set_path(sandbox, &format!("/edit-{round}"))?);
        set_funnel(sandbox, Funnel::Open)?;
        samples.funnel_closings.push(set_funnel(sandbox, Funnel::Closed)?);
        std::thread::sleep(PAUSE);
    }
    Ok(samples)
}

/// Changes a path of the Ingress on the group, and returns how long that took to reach the group's config.
fn set_path(sandbox: &Sandbox, path: &str) -> Result<Duration> {
    let patch = json!([{"op": "replace", "path": "/spec/rules/0/http/paths/1/path", "value": path}]);
    let started = Instant::now();
    sandbox.cluster().patch("Ingress", &format!("default/{SHOP}"), &patch)?;
    await_path(sandbox, path)?;
    Ok(started.elapsed())
}

fn await_path(sandbox: &Sandbox, path: &str) -> Result<()> {
    let mount = format!("\"{path}\"");
    let mut has_path = |config_map: Option<&Value>| {
        config_map.and_then(|map| map.data("serve-config.json")).is_some_and(|file| file.contains(&mount))
    };
    sandbox.cluster().wait("ConfigMap", &format!("{NAMESPACE}/{GROUP}-ingress-config"), &mut has_path)?;
    Ok(())
}

#[derive(PartialEq)]
enum Funnel {
    Open,
    Closed,
}

/// Opens or closes Funnel on the standalone Ingress, and returns how long that took to reach its proxy's config.
fn set_funnel(sandbox: &Sandbox, wanted: Funnel) -> Result<Duration> {
    let is_open = wanted == Funnel::Open;
    let patch = json!({"metadata": {"annotations": {FUNNEL: is_open.to_string()}}});
    let started = Instant::now();
    sandbox.cluster().patch("Ingress", &format!("default/{PUBLIC}"), &patch)?;

    let mut is_applied = |secrets: &[Value]| {
        let mut configs = secrets.iter().filter_map(|secret| secret.data("serve-config"));
        configs.any(|config| config.contains("AllowFunnel") == is_open)
    };
    sandbox.cluster().wait_list("Secret", &format!("tailscale.com/parent-resource={PUBLIC}"), &mut is_applied)?;
    Ok(started.elapsed())
}
