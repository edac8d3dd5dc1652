//! A namespace that brings the most costly objects that the limits admit, and keeps editing them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tailkeeper_api::annotations::TAILSCALE_SERVICES;
use tailkeeper_rules::size::MAX_INGRESS_PATHS;
use tailkeeper_sandbox::{ObjectExt, Sandbox};

use crate::Bench;
use crate::workload::{self, GATEWAY_API, in_parallel};

const NAMESPACE: &str = "noisy";
const BACKEND: &str = "app";
/// The Gateway API's own limits.
const LISTENERS: usize = 64;
const PARENTS: usize = 32;
const MATCHES_PER_RULE: usize = 64;
/// The most names that fit in an annotation, and about the most that the operator reads.
const FORGED_NAMES: [usize; 2] = [6000, 350];
const EDIT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Noisy {
    /// The objects of each shape that were admitted, by kind and key.
    shapes: Vec<Vec<(String, String)>>,
    /// How many objects the webhook denied.
    pub denied: usize,
}

impl Noisy {
    /// Creates the namespace's objects. Those with a Tailscale Service are on `group`.
    pub fn create(bench: &Bench, sandbox: &Sandbox, group: &str) -> Result<Self> {
        let cluster = sandbox.cluster();
        cluster.apply(&workload::gateway_class())?;
        cluster.create(&workload::namespace(NAMESPACE))?;
        cluster.create(&in_namespace(workload::backend(BACKEND)))?;

        let mut noisy = Self { shapes: vec![forge_records(sandbox)?], denied: 0 };
        let absent: Vec<String> = (0..PARENTS).map(|index| format!("absent-{index}")).collect();
        let each = |count, object: &dyn Fn(usize) -> Value| Vec::from_iter((0..bench.scaled(count)).map(object));
        for objects in [
            each(16, &|index| failing_ingress(index, group)),
            vec![gateway("large", group), gateway("crowded", group)],
            each(60, &|index| large_route(&format!("orphan-{index}"), &absent)),
            each(12, &|index| large_route(&format!("large-{index}"), &["large".into()])),
            each(1000, &|index| route(&format!("rival-{index}"), &["crowded".into()], vec![rule(["/".into()])])),
        ] {
            noisy.add_shape(sandbox, &objects)?;
        }
        Ok(noisy)
    }

    fn add_shape(&mut self, sandbox: &Sandbox, objects: &[Value]) -> Result<()> {
        let admitted = parking_lot::Mutex::new(Vec::new());
        let denied = AtomicUsize::new(0);
        in_parallel(objects, |object| {
            match sandbox.cluster().create(object) {
                Ok(_) => admitted.lock().push((object["kind"].text().to_owned(), object.key())),
                Err(error) if error.to_string().contains("admission webhook") => {
                    denied.fetch_add(1, Ordering::Relaxed);
                }
                Err(error) => bail!("create {}: {error}", object.key()),
            }
            Ok(())
        })?;
        self.shapes.push(admitted.into_inner());
        self.denied += denied.into_inner();
        Ok(())
    }

    /// Edits one object of each shape in turn until `stop` is set, and returns how many edits that made.
    pub fn keep_editing(&self, sandbox: &Sandbox, stop: &AtomicBool) -> Result<usize> {
        let mut edits = 0;
        for round in 0.. {
            for objects in self.shapes.iter().filter(|objects| !objects.is_empty()) {
                if stop.load(Ordering::Relaxed) {
                    return Ok(edits);
                }
                let (kind, key) = &objects[round % objects.len()];
                let patch = match kind.as_str() {
                    "Ingress" => {
                        json!([{"op": "replace", "path": "/spec/rules/0/http/paths/0/path", "value": format!("/r{round}")}])
                    }
                    _ => json!({"metadata": {"labels": {"round": round.to_string()}}}),
                };
                sandbox.cluster().patch(kind, key, &patch)?;
                edits += 1;
                std::thread::sleep(EDIT_INTERVAL);
            }
        }
        Ok(edits)
    }
}

fn in_namespace(object: Value) -> Value {
    workload::in_namespace(object, NAMESPACE)
}

/// Plain Services, each with an unsealed record of names that it never had.
fn forge_records(sandbox: &Sandbox) -> Result<Vec<(String, String)>> {
    let mut services = Vec::new();
    for (index, names) in FORGED_NAMES.repeat(3).into_iter().enumerate() {
        let service = in_namespace(workload::backend(&format!("forged-{index}")));
        let key = service.key();
        sandbox.cluster().create(&service)?;
        let created = sandbox.cluster().get("Service", &key)?.unwrap_or_default();

        let former = (0..names).map(|name| json!({"name": format!("{index}n{name}"), "tailnet": "", "group": ""}));
        let record = json!({"uid": created.uid(), "former": Vec::from_iter(former)});
        let patch = json!({"metadata": {"annotations": {TAILSCALE_SERVICES: record.to_string()}}});
        sandbox.cluster().patch("Service", &key, &patch)?;
        services.push(("Service".to_owned(), key));
    }
    Ok(services)
}

/// An Ingress with as many paths as are admitted. All but the first lead to a Service that does not exist.
fn failing_ingress(index: usize, group: &str) -> Value {
    let mut paths = Vec::new();
    for path in 0..MAX_INGRESS_PATHS {
        let backend = json!({"service": {"name": if path == 0 { BACKEND } else { "absent" }, "port": {"number": 80}}});
        paths.push(json!({"path": format!("/p{path}"), "pathType": "Prefix", "backend": backend}));
    }
    let mut ingress = in_namespace(workload::ingress(&format!("noisy-{index}"), group));
    ingress["spec"]["rules"][0]["http"]["paths"] = json!(paths);
    ingress
}

fn gateway(name: &str, group: &str) -> Value {
    let listener = |index| json!({"name": format!("l{index}"), "protocol": "HTTP", "port": 8000 + index});
    json!({
        "apiVersion": GATEWAY_API, "kind": "Gateway",
        "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {"tailscale.com/proxy-group": group}},
        "spec": {"gatewayClassName": "tailscale", "listeners": Vec::from_iter((0..LISTENERS).map(listener))},
    })
}

/// A route with 128 long paths.
fn large_route(name: &str, gateways: &[String]) -> Value {
    let path = |rule, index| format!("/{name}/{rule}/{index}/{}", "x".repeat(950));
    let rules = (0..2).map(|number| rule((0..MATCHES_PER_RULE).map(|index| path(number, index))));
    route(name, gateways, rules.collect())
}

fn rule(paths: impl IntoIterator<Item = String>) -> Value {
    let matches = paths.into_iter().map(|path| json!({"path": {"type": "PathPrefix", "value": path}}));
    json!({"matches": Vec::from_iter(matches), "backendRefs": [{"name": BACKEND, "port": 80}]})
}

fn route(name: &str, gateways: &[String], rules: Vec<Value>) -> Value {
    let parents = gateways.iter().map(|gateway| json!({"name": gateway}));
    json!({
        "apiVersion": GATEWAY_API, "kind": "HTTPRoute",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"parentRefs": Vec::from_iter(parents), "rules": rules},
    })
}
