use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, Hold, ObjectExt};

use super::{custom, edit, ready, remove, replace_device, variables, wait_tag};
use crate::harness::{World, shared};
use crate::proxy_group::causes::expect_cause;
use crate::proxy_group::{class, pod_spec, row};

const KIND: &str = "PeerRelay";
const READY: &str = "PeerRelayReady";

fn wait_endpoints(w: &World, replica: &str, endpoints: Value) {
    let config = format!("peerrelay-{replica}-config");
    w.wait("Secret", &config, |secret| secret.data_json("cap-141.hujson")["RelayServerStaticEndpoints"] == endpoints);
}

#[test]
fn the_example_is_edited_scaled_and_deleted() {
    let w = shared();
    w.load_balancer().set_addresses("peerrelay-relay-0", &["203.0.113.9", "2001:db8::1", "localhost"]);
    w.apply_file("examples/peer-relay.yaml");
    let relay = ready(w, KIND, "relay");
    assert_eq!(row(&relay, READY), ["True", READY, READY]);
    let endpoints = relay["status"]["endpoints"].items();
    assert_eq!(endpoints[1], json!({ "replica": 0, "address": "203.0.113.9", "port": 41641 }));
    assert_eq!((endpoints.len(), &endpoints[2]["replica"]), (3, &json!(1)));
    let config = format!(
        r#"{{"Version":"alpha0","Locked":false,"ServerURL":"{}","Hostname":"relay-0","acceptDNS":false,"acceptRoutes":false,"RelayServerPort":41641,"RelayServerStaticEndpoints":["[2001:db8::1]:41641","203.0.113.9:41641"]}}"#,
        w.tailnet().url()
    );
    w.wait("Secret", "peerrelay-relay-0-config", |secret| secret.data("cap-141.hujson").as_ref() == Some(&config));
    let service = w.get("Service", "peerrelay-relay-1");
    assert_eq!(service["spec"]["selector"], json!({ "statefulset.kubernetes.io/pod-name": "peerrelay-relay-1" }));
    assert_eq!(service.label("tailscale.com/peer-relay-replica"), "1");
    assert_eq!(
        variables(&pod_spec(w, "peerrelay-relay")),
        [
            "HOME=/tmp",
            "POD_NAME=",
            "TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR=/etc/tsconfig/$(POD_NAME)",
            "TS_KUBE_SECRET=$(POD_NAME)",
            "TS_ENABLE_HEALTH_CHECK=true"
        ]
    );

    // This is how the Secret looks when the Pod has made it anew.
    w.patch("Secret", "peerrelay-relay-1", json!({ "metadata": { "labels": null, "ownerReferences": null } }));
    w.wait("Secret", "peerrelay-relay-1", |secret| secret.label("tailscale.com/secret-type") == "state");

    replace_device(w, "relay-0");
    edit(w, KIND, "relay", json!({ "tags": ["tag:relay-eu"] }));
    wait_tag(w, "relay-0", "tag:relay-eu");
    wait_tag(w, "relay-1", "tag:relay-eu");

    // The surplus replica leaves the status at once, and keeps all that it has until its Pod stops.
    let stopping = w.kubelet().hold("peerrelay-relay-1", Hold::Termination);
    edit(w, KIND, "relay", json!({ "replicas": 1 }));
    w.wait(KIND, "relay", |relay| relay["status"]["endpoints"].items().len() == 2);
    w.wait("Pod", "peerrelay-relay-1", Value::is_terminating);
    assert!(w.tailnet().device("relay-1").is_some() && w.try_get("Service", "peerrelay-relay-1").is_some());
    stopping.release();
    w.wait_gone("Service", "peerrelay-relay-1");
    w.wait_gone("Secret", "peerrelay-relay-1");
    ready(w, KIND, "relay");
    assert_eq!(w.tailnet().devices("relay-").len(), 1);

    let mark = w.settle("peerrelay-relay");
    w.patch(KIND, "relay", json!({ "metadata": { "labels": { "poked": "yes" } } }));
    w.assert_no_changes(mark, "peerrelay-relay");
    remove(w, KIND, "relay");
}

#[test]
fn elastic_ips_and_load_balancer_hostnames() {
    let w = shared();
    w.load_balancer().set_addresses("peerrelay-pinned-*", &[]);
    let login = w.kubelet().hold("peerrelay-pinned-1", Hold::Login);
    w.apply_file("examples/peer-relay-aws.yaml");
    expect_cause(w, KIND, "pinned", "LoadBalancerPending", "describe service peerrelay-pinned-0");
    w.wait_reason(KIND, "pinned", READY, "EndpointsPending");
    let annotations = w.get("Service", "peerrelay-pinned-1")["metadata"]["annotations"].take();
    for (name, value) in [
        ("eip-allocations", "eipalloc-4e5f6a7b"),
        ("subnets", "subnet-4e5f6a7b"),
        ("scheme", "internet-facing"),
        ("attributes", "load_balancing.cross_zone.enabled=true"),
        ("additional-resource-tags", "team=network"),
    ] {
        assert_eq!(annotations[format!("service.beta.kubernetes.io/aws-load-balancer-{name}")], value);
    }

    w.load_balancer().set_addresses("peerrelay-pinned-*", &["localhost"]);
    wait_endpoints(w, "pinned-1", json!(["127.0.0.1:41641"]));
    w.wait_message(KIND, "pinned", READY, "1/2");
    w.wait_reason(KIND, "pinned", READY, "PodsPending");
    login.release();
    assert_eq!(ready(w, KIND, "pinned")["status"]["endpoints"][1]["address"], "127.0.0.1");

    edit(w, KIND, "pinned", json!({ "aws": null, "service": null }));
    w.wait("Service", "peerrelay-pinned-1", |service| {
        service["metadata"]["annotations"].as_object().unwrap().len() == 9
    });
    edit(w, KIND, "pinned", json!({ "replicas": 0 }));
    assert_eq!(ready(w, KIND, "pinned")["status"]["endpoints"], Value::Null);
    remove(w, KIND, "pinned");
}

#[test]
fn a_missing_class_costs_nothing_and_heals() {
    let w = shared();
    custom(w, KIND, "classy", json!({ "proxyClass": "relay-class", "tags": ["tag:classy"] }));
    expect_cause(w, KIND, "classy", "ProxyClassMissing", "create it");
    assert!(w.children("Service", "classy").is_empty() && w.tailnet().keys_tagged("tag:classy").is_empty());
    let container = json!({ "tailscaleContainer": { "image": "example.com/relay:v1" } });
    class(w, "relay-class", json!({ "statefulSet": { "pod": container } }));
    ready(w, KIND, "classy");
    assert_eq!(pod_spec(w, "peerrelay-classy")["containers"][0]["image"], "example.com/relay:v1");
    remove(w, KIND, "classy");
    w.delete("ProxyClass", "relay-class");
}

#[test]
fn every_config_file_follows_the_endpoints() {
    let w = shared();
    custom(w, KIND, "moving", json!({}));
    ready(w, KIND, "moving");
    w.set_secret_key("peerrelay-moving-0-config", "cap-145.hujson", Some("{}"));
    w.load_balancer().set_addresses("peerrelay-moving-0", &["203.0.113.5"]);
    wait_endpoints(w, "moving-0", json!(["203.0.113.5:41641"]));
    w.wait("Secret", "peerrelay-moving-0-config", |config| {
        config.data("cap-145.hujson") == config.data("cap-141.hujson")
    });
    assert_eq!(w.get("Service", "peerrelay-moving-0")["metadata"]["ownerReferences"][0]["name"], "moving");

    let service = json!({ "port": 6969, "ipFamilyPolicy": "PreferDualStack", "ipFamilies": ["IPv4"] });
    edit(w, KIND, "moving", json!({ "service": service, "staticEndpoints": ["[2001:db8::7]:7000"] }));
    wait_endpoints(w, "moving-0", json!(["[2001:db8::7]:7000", "203.0.113.5:6969"]));
    w.wait("Service", "peerrelay-moving-0", |service| {
        service["spec"]["ports"][0]["port"] == 6969 && service["spec"]["ipFamilyPolicy"] == "PreferDualStack"
    });
    assert_eq!(ready(w, KIND, "moving")["status"]["endpoints"][0]["port"], 7000);
    remove(w, KIND, "moving");
}

#[test]
fn a_device_that_cannot_be_deleted_keeps_its_state_and_stops_no_other() {
    let w = shared();
    custom(w, KIND, "clinging", json!({ "replicas": 2 }));
    ready(w, KIND, "clinging");
    let id = w.tailnet().device("clinging-0").unwrap().id;
    let fault = w.tailnet().traffic().inject(move |call| call.uri.contains(&id).then_some(Fault::Status(500)));
    edit(w, KIND, "clinging", json!({ "replicas": 0 }));
    w.wait_gone("Secret", "peerrelay-clinging-1");
    w.wait_reason(KIND, "clinging", "Ready", "TailscaleApiFailed");
    assert!(w.try_get("Secret", "peerrelay-clinging-0").is_some() && w.tailnet().device("clinging-1").is_none());
    drop(fault);
    remove(w, KIND, "clinging");
}
