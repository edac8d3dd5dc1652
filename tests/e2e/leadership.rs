//! Several replicas and one Lease.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, ObjectExt, Operator, Sandbox, faults};

use crate::harness::{World, dedicated_with, operator};

/// The Lease, once `replica` holds it.
fn led_by(w: &World, replica: &Operator) -> Value {
    w.wait("Lease", "tailkeeper", |lease| lease["spec"]["holderIdentity"] == replica.name())
}

fn group(name: &str, replicas: usize) -> Value {
    let spec = json!({"type": "egress", "replicas": replicas, "tags": [format!("tag:{name}")]});
    json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": name}, "spec": spec})
}

/// Asserts that the group comes up with exactly one key and one device for each replica.
fn assert_up(w: &World, name: &str, replicas: usize) {
    w.wait("ProxyGroup", name, |group| {
        group.condition("ProxyGroupReady")["status"] == "True" && group["status"]["devices"].items().len() == replicas
    });
    assert_eq!(w.tailnet().keys_tagged(&format!("tag:{name}")).len(), replicas, "keys of {name}");
    assert_eq!(w.tailnet().devices(&format!("{name}-")).len(), replicas, "devices of {name}");
}

fn writers_since(w: &World, mark: usize) -> Vec<String> {
    let writers: BTreeSet<String> = w.traffic().changes_since(mark).into_iter().map(|call| call.replica).collect();
    writers.into_iter().collect()
}

/// A leader and a follower.
fn pair(w: &World) -> (Arc<Operator>, Arc<Operator>) {
    let leader = w.add_operator(&operator());
    led_by(w, &leader);
    (leader, w.add_operator(&operator()))
}

fn wait_for_gauge(w: &World, replica: &Operator, value: &str) {
    let sample = format!("tailkeeper_leader {value}");
    w.must(&sample, replica.wait_http("/metrics", |_, body| body.lines().any(|line| line == sample)));
}

#[test]
fn a_stopping_leader_hands_over_and_a_killed_one_is_replaced() {
    let w = dedicated_with(Sandbox::builder());
    let (first, second) = pair(&w);
    let mark = w.traffic().mark();
    w.apply_json(&group("early", 1));
    assert_up(&w, "early", 1);
    assert_eq!(writers_since(&w, mark), [first.name()]);
    wait_for_gauge(&w, &first, "1");
    wait_for_gauge(&w, &second, "0");

    // A Lease that was released is taken at once; only a lapsed one is waited for.
    let history = w.cluster().history("Lease", "", || {
        w.apply_json(&group("during", 2));
        assert!(w.must("stop", first.stop()).success());
        led_by(&w, &second);
    });
    let history = w.must("record the Lease", history);
    let is_released = |lease: &Value| lease.name() == "tailkeeper" && lease["spec"]["holderIdentity"].is_null();
    assert!(history.iter().flatten().any(is_released), "the Lease was not released");
    assert_up(&w, "during", 2);

    // The kill lands in the middle of a pass, right after a key has been stored.
    let third = w.add_operator(&operator());
    let victim = second.clone();
    let kill = Fault::AfterApplying(Arc::new(move || victim.kill()));
    let _trap = w.traffic().inject(faults::first(1, kill, |call| call.is_change() && call.name == "late-0-config"));
    w.apply_json(&group("late", 2));
    w.must("wait for the kill", second.wait_exit());
    let last_renewal = w.get("Lease", "tailkeeper");
    w.apply_json(&group("early", 2));
    let mark = w.traffic().mark();
    let successor = led_by(&w, &third);
    let time = |lease: &Value, field: &str| lease["spec"][field].text().parse::<Timestamp>().unwrap();
    let waited = time(&successor, "acquireTime").duration_since(time(&last_renewal, "renewTime")).as_secs();
    assert!(waited >= last_renewal["spec"]["leaseDurationSeconds"].as_i64().unwrap(), "taken after {waited} s");
    for name in ["early", "during", "late"] {
        assert_up(&w, name, 2);
    }
    assert_eq!(writers_since(&w, mark), [third.name()]);
    w.assert_nothing_forbidden();
}

#[test]
fn a_leader_that_is_cut_off_steps_down_before_its_successor_starts() {
    let w = dedicated_with(Sandbox::builder());
    let (first, second) = pair(&w);
    wait_for_gauge(&w, &first, "1");
    let outage = first.cut_off();
    w.apply_json(&group("apart", 1));
    led_by(&w, &second);
    let (_, metrics) = w.must("read metrics", first.http_get("/metrics"));
    assert!(metrics.lines().any(|line| line == "tailkeeper_leader 0"), "two replicas lead");

    let mark = w.traffic().mark();
    drop(outage);
    assert_up(&w, "apart", 1);
    w.apply_json(&group("apart", 2));
    assert_up(&w, "apart", 2);
    assert_eq!(writers_since(&w, mark), [second.name()]);

    w.must("stop", second.stop());
    led_by(&w, &first);
    w.apply_json(&group("apart", 3));
    assert_up(&w, "apart", 3);
}
