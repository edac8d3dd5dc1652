//! A relay's port, static endpoints and IP families.

use serde_json::{Value, json};
use tailkeeper_api::PeerRelay;
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::Config;

use super::cluster::TestCluster;
use crate::cache::{Body, Secret};

const REPLICA: &str = "peerrelay-r-0";

fn edit(cluster: &TestCluster, spec: Value) -> Value {
    cluster.apply(PeerRelay::KIND, "r", json!({ "spec": spec }));
    cluster.settle();
    cluster.get(Kind::SERVICE, REPLICA).unwrap().json()
}

fn configured(cluster: &TestCluster, field: &str) -> Value {
    let config = cluster.get(Kind::SECRET, "peerrelay-r-0-config").unwrap().body::<Secret>().unwrap();
    Config::stored_field(&config.data, field).unwrap_or_default()
}

#[test]
fn the_port_and_static_endpoints_reach_the_service_the_config_and_the_status() {
    let cluster = TestCluster::new();
    let endpoints = ["[2001:DB8::7]:7000", "203.0.113.7:1", "203.0.113.7:7000"];
    let service = edit(&cluster, json!({ "service": { "port": 6969 }, "staticEndpoints": endpoints }));
    let port = &service["spec"]["ports"][0];
    assert_eq!([&port["port"], &port["targetPort"], &configured(&cluster, "/RelayServerPort")], [&json!(6969); 3]);
    assert_eq!(cluster.problem(PeerRelay::KIND, "r"), None, "static endpoints alone are an address");

    let ingress = json!([{ "ip": "203.0.113.7" }, { "ip": "203.0.113.8" }]);
    cluster.apply(Kind::SERVICE, REPLICA, json!({ "status": { "loadBalancer": { "ingress": ingress } } }));
    cluster.settle();
    let advertised = || configured(&cluster, "/RelayServerStaticEndpoints");
    assert_eq!(advertised(), json!(["[2001:db8::7]:7000", "203.0.113.7:7000", "203.0.113.8:6969"]));
    let listed = cluster.get(PeerRelay::KIND, "r").unwrap().json()["status"]["endpoints"].take();
    assert_eq!(listed[0], json!({ "replica": 0, "address": "2001:db8::7", "port": 7000 }));

    edit(&cluster, json!({ "service": null, "staticEndpoints": null }));
    assert_eq!(advertised(), json!(["203.0.113.7:41641", "203.0.113.8:41641"]));
}

#[test]
fn families_are_copied_and_the_one_that_the_api_server_adds_stays() {
    let cluster = TestCluster::new();
    let families = |service: Value| {
        let live = edit(&cluster, json!({ "service": service }));
        json!([live["spec"]["ipFamilyPolicy"], live["spec"]["ipFamilies"]])
    };
    assert_eq!(families(json!({})), json!([null, null]));
    let dual = json!({ "ipFamilyPolicy": "PreferDualStack", "ipFamilies": ["IPv6"] });
    assert_eq!(families(dual.clone()), json!(["PreferDualStack", ["IPv6"]]));
    cluster.apply(Kind::SERVICE, REPLICA, json!({ "spec": { "ipFamilies": ["IPv6", "IPv4"] } }));
    assert_eq!(families(dual), json!(["PreferDualStack", ["IPv6", "IPv4"]]));
    assert_eq!(families(json!({ "ipFamilyPolicy": "SingleStack" })), json!(["SingleStack", ["IPv6"]]));
}

#[test]
fn aws_is_asked_for_ipv4_unless_the_user_says_otherwise() {
    let [family, nat] = ["ip-address-type", "enable-prefix-for-ipv6-source-nat"]
        .map(|name| format!("service.beta.kubernetes.io/aws-load-balancer-{name}"));
    for (asked, expected) in [
        (json!({}), json!(["ipv4", null])),
        (json!({ &family: "dualstack" }), json!(["dualstack", "on"])),
        (json!({ &family: "dualstack", &nat: "off" }), json!(["dualstack", "off"])),
    ] {
        let service = edit(&TestCluster::new(), json!({ "service": { "annotations": asked } }));
        let annotations = &service["metadata"]["annotations"];
        assert_eq!(json!([annotations[&family], annotations[&nat]]), expected);
    }
}
