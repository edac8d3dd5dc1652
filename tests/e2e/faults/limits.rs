//! A replica count far past the limit costs no key, no child and little memory.

use std::process::Command;

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox};

use super::scenarios::custom;
use crate::harness::{BINARY, dedicated_with, operator, run, shared};

/// Less than 100,000 replicas would need, and several times what the operator does.
const MEMORY_LIMIT_KIB: u64 = 256 << 10;

fn oversized(replicas: i32) -> Vec<Value> {
    let s3 = json!({ "s3": { "endpoint": "s3.example.com", "bucket": "b" } });
    let objects = [
        custom("ProxyGroup", json!({ "type": "egress", "replicas": replicas })),
        custom("ProxyGroup", json!({ "type": "ingress", "replicas": replicas })),
        custom(
            "ProxyGroup",
            json!({ "type": "kube-apiserver", "replicas": replicas, "kubeAPIServer": { "mode": "noauth" } }),
        ),
        custom("Connector", json!({ "exitNode": true, "hostnamePrefix": "many", "replicas": replicas })),
        custom("PeerRelay", json!({ "replicas": replicas })),
        custom("Recorder", json!({ "replicas": replicas, "storage": s3 })),
        custom("DNSConfig", json!({ "nameserver": { "replicas": replicas } })),
    ];
    let named = |(index, mut object): (usize, Value)| {
        object["metadata"]["name"] = format!("many{index}").into();
        object
    };
    objects.into_iter().enumerate().map(named).collect()
}

const MEMBERS: &str = "
apiVersion: v1
kind: Service
metadata: {name: many-out, annotations: {tailscale.com/proxy-group: many0, tailscale.com/tailnet-ip: 100.99.0.1}}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: many-in, annotations: {tailscale.com/proxy-group: many1}}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, ports: [{port: 80}]}
";

#[test]
fn admission_refuses_a_huge_replica_count() {
    for object in [100_000, i32::MAX].into_iter().flat_map(oversized) {
        let refusal = shared().cluster().dry_run(&object).expect_err("a refusal");
        assert!(refusal.status.to_string().contains("above the limit of 100"), "{refusal}");
    }
}

#[test]
fn a_huge_replica_count_that_slips_past_admission_mints_nothing() {
    let w =
        dedicated_with(Sandbox::builder()).with_operator(&operator().args(&["--components", "aggregator,reconciler"]));
    w.add_target("100.99.0.1");
    w.apply(MEMBERS);
    // The smaller one first: if it is unbounded, the test ends before the larger exhausts the machine.
    for replicas in [100_000, i32::MAX] {
        for object in oversized(replicas) {
            w.apply_json(&object);
            w.wait_message(
                object["kind"].text(),
                object.name(),
                "Ready",
                &format!("is {replicas}, above the limit of 100"),
            );
        }
        w.settle("many");
        let resident = run(Command::new("ps").args(["-o", "rss=", "-p", &w.operator().pid().to_string()])).success();
        assert!(resident.trim().parse::<u64>().unwrap() < MEMORY_LIMIT_KIB, "{resident} KiB");

        for command in ["status", "status -o json", "status proxygroup/many0", "plan"] {
            let script = format!("ulimit -d {MEMORY_LIMIT_KIB}; exec \"$0\" {command}");
            let mut shell = w.command("/bin/sh");
            shell.args(["-c", &script, BINARY]).env("OPERATOR_LOGIN_SERVER", w.tailnet().url());
            // Each thread's stack counts towards the limit.
            let run = run(shell.env("TOKIO_WORKER_THREADS", "2"));
            assert!(run.stdout.contains("above the limit of 100"), "{command}: {run:?}");
            assert!(run.stdout.len() < 1 << 20, "{command} printed {} bytes", run.stdout.len());
        }
    }
    assert_eq!(w.tailnet().state().keys, []);
    for kind in ["StatefulSet", "Secret", "Role"] {
        assert_eq!(w.list(kind, "tailscale.com/parent-resource"), [] as [Value; 0]);
    }
    for object in oversized(0) {
        w.delete_and_wait(object["kind"].text(), object.name());
    }
}
