use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use super::{READY, egress_group, manifest, tcp};
use crate::harness::{World, dedicated};

const COUNT: usize = 500;

/// Waits for a tenth of the objects at a time. On a busy machine, all of them take longer than one wait lasts.
fn wait_for_all(w: &World, kind: &str, labels: &str, test: impl Fn(&Value) -> bool) {
    let count_passing = |objects: &[Value]| objects.iter().filter(|object| test(object)).count();
    let mut objects = Vec::new();
    while count_passing(&objects) < COUNT {
        let goal = COUNT.min(count_passing(&objects) + COUNT / 10);
        objects = w.wait_list(kind, labels, |objects| count_passing(objects) >= goal);
    }
}

#[test]
fn five_hundred_services_at_once_get_distinct_ports_for_few_writes() {
    let w = &dedicated();
    egress_group(w, "pg", 2);
    let mark = w.settle("pg");
    let started = std::time::Instant::now();
    std::thread::scope(|scope| {
        for first in 0..10 {
            scope.spawn(move || {
                for i in (first..COUNT).step_by(10) {
                    let mut service = manifest(&format!("default/many-{i}"), "pg", tcp([80]));
                    service["metadata"]["labels"] = json!({ "many": "true" });
                    w.must("create a Service", w.cluster().create(&service));
                }
            });
        }
    });
    // A batch stays open for a few seconds at most, so a machine that creates slowly gets more of them.
    let batches = 8 + started.elapsed().as_secs() as usize / 2;
    wait_for_all(w, "Service", "tailscale.com/proxy-group=pg", |_| true);
    wait_for_all(w, "EndpointSlice", "tailscale.com/proxy-group=pg", |_| true);
    wait_for_all(w, "Service", "many=true", |service| service.condition(READY)["reason"] == "ReadyToRouteTraffic");

    let fronts = w.list("Service", "tailscale.com/proxy-group=pg");
    let ports: HashSet<_> = fronts.iter().map(|front| front["spec"]["ports"][0]["targetPort"].as_u64()).collect();
    assert_eq!((fronts.len(), ports.len()), (COUNT, COUNT));
    let settled = w.settle("");
    let mut writes = BTreeMap::<String, usize>::new();
    for call in w.traffic().changes_since(mark) {
        *writes.entry(format!("{}/{}", call.resource, call.subresource)).or_default() += 1;
    }
    assert!(writes["configmaps/"] <= batches && writes["services/"] <= 2 * COUNT + COUNT / 10, "{writes:?}");
    w.assert_no_changes(settled, "");
}
