//! Objects with fields of a newer release, under that release's CRDs.

use serde_json::json;
use tailkeeper_api::{Connector, PeerRelay, ProxyClass, ProxyGroup, Recorder};

use super::cluster::TestCluster;
use crate::cache::Body;

#[test]
fn they_work_and_keep_those_fields() {
    let cluster = TestCluster::new();
    let objects = [
        (ProxyClass::KIND, json!({ "statefulSet": { "pod": { "tailscaleContainer": { "newer": { "port": 1 } } } } })),
        (ProxyGroup::KIND, json!({ "type": "ingress", "proxyClass": "proxyclasses", "newer": true })),
        (Connector::KIND, json!({ "subnetRouter": { "advertiseRoutes": ["10.0.0.0/8"], "newer": [1] } })),
        (PeerRelay::KIND, json!({ "staticEndpoints": ["203.0.113.7:1"], "service": { "newer": "x" } })),
        (Recorder::KIND, json!({ "enableUI": true, "newer": {} })),
    ];
    let condition = json!({
        "type": "Newer", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    for (kind, spec) in &objects {
        cluster.apply(*kind, kind.plural, json!({ "spec": spec, "status": { "newer": 1, "conditions": [condition] } }));
    }
    cluster.settle();
    for (kind, spec) in &objects {
        let live = cluster.get(*kind, kind.plural).unwrap().json();
        assert_eq!(cluster.problem(*kind, kind.plural), None, "{live}");
        assert_eq!((&live["spec"], &live["status"]["newer"]), (spec, &json!(1)));
        assert_eq!(live["status"]["conditions"][0], condition);
    }

    let mut devices = cluster.get(Connector::KIND, "connectors").unwrap().json()["status"]["devices"].take();
    devices[0]["newer"] = json!(1);
    cluster.apply(Connector::KIND, "connectors", json!({ "status": { "devices": devices } }));
    let before = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), before);
}
