use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt};

use super::{GROUP, column, egress_group, front, manifest, tcp, wait_ready};
use crate::harness::{World, dedicated};

/// A ClusterIP Service as the official operator makes it for `default/<parent>`.
fn official_front(w: &World, name: &str, parent: &str, group: &str, match_ports: [u16; 2]) -> Value {
    let labels = json!({
        "tailscale.com/managed": "true", "tailscale.com/parent-resource-type": "svc", "tailscale.com/svc-type": "egress",
        "tailscale.com/parent-resource": parent, "tailscale.com/parent-resource-ns": "default", GROUP: group,
    });
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "namespace": NAMESPACE, "name": name, "labels": labels },
        "spec": { "ipFamilyPolicy": "PreferDualStack", "ports": [
            { "name": "p81", "port": 81, "targetPort": match_ports[1] },
            { "name": "p80", "port": 80, "targetPort": match_ports[0] },
            { "name": "tailscale-health-check", "port": 9002, "targetPort": 9002 },
        ] },
    }))
}

fn official_service(w: &World, name: &str, front: &Value) {
    let mut service = manifest(&format!("default/{name}"), "pg", tcp([80, 81]));
    service["metadata"]["finalizers"] = json!(["tailscale.com/finalizer"]);
    service["spec"]["externalName"] = json!(format!("{}.tailscale.svc.cluster.local", front.name()));
    w.apply_json(&service);
}

#[test]
fn the_official_operators_objects_are_kept_and_its_leaks_and_collisions_repaired() {
    let w = &dedicated();
    egress_group(w, "pg", 1);
    w.must("stop the operator", w.operator().stop());
    let kept = official_front(w, "ts-db-x7k2p", "db", "pg", [10_412, 10_977]);
    official_front(w, "ts-db-b4q9z", "db", "former", [10_001, 10_002]);
    official_service(w, "db", &kept);
    let essence = |front: &Value| (front.uid().to_owned(), front["spec"].clone());
    let entries = json!({ "default-db": {
        "healthCheckEndpoint": "http://ts-db-x7k2p.tailscale.svc.cluster.local:9002/healthz",
        "tailnetTarget": { "ip": "100.64.9.9", "fqdn": "" },
        "ports": [
            { "protocol": "TCP", "matchPort": 10_977, "targetPort": 81 },
            { "protocol": "TCP", "matchPort": 10_412, "targetPort": 80 },
        ],
    } });
    let content = json!({ "binaryData": { "egress-services": BASE64_STANDARD.encode(entries.to_string()) } });
    let config = w.patch("ConfigMap", "pg-egress-config", content);
    w.must("start the operator", w.operator().restart());
    wait_ready(w, "default/db");
    assert_eq!(essence(&front(w, "default/db")), essence(&kept));
    assert_eq!(w.get("ConfigMap", "pg-egress-config"), config);

    w.must("stop the operator", w.operator().stop());
    official_service(w, "web", &official_front(w, "ts-web-m2n5r", "web", "pg", [10_412, 10_600]));
    w.must("start the operator", w.operator().restart());
    wait_ready(w, "default/web");
    assert_eq!(column(&front(w, "default/web")["spec"]["ports"], "targetPort"), [10_600, 10_000, 9002]);
    assert_eq!(essence(&front(w, "default/db")), essence(&kept));
}
