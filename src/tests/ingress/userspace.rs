//! What proxies with no privilege are told to forward. The lab sends real requests.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::{PROXY_PROTOCOL, SUSPEND, USERSPACE};
use tailkeeper_engine::Kind;

use crate::base::Cause;
use crate::cache::{Body, ConfigMap};
use crate::tests::cluster::{TestCluster, exposed, group};
use crate::tests::paths::{PLACES, site};

const SERVICE: &str = "shop/s";

fn annotate(cluster: &TestCluster, kind: Kind, object: &str, key: &str, value: &str) {
    cluster.apply(kind, object, json!({ "metadata": { "annotations": { key: value } } }));
    cluster.settle();
}

fn set_ports(cluster: &TestCluster, ports: Value) {
    cluster.apply(Kind::SERVICE, SERVICE, json!({ "spec": { "ports": ports } }));
    cluster.settle();
}

/// A Service with the port 80, on privileged proxies.
fn in_the_kernel(on: Option<&str>) -> TestCluster {
    let cluster = TestCluster::new();
    on.inspect(|name| cluster.apply(ProxyGroup::KIND, name, group("ingress", 1)));
    cluster.apply(Kind::SERVICE, SERVICE, exposed("x", on));
    cluster.set_endpoint(SERVICE, true);
    cluster.settle();
    cluster
}

fn switch(cluster: &TestCluster, on: Option<&str>, value: &str) {
    match on {
        Some(group) => annotate(cluster, ProxyGroup::KIND, group, USERSPACE, value),
        None => annotate(cluster, Kind::SERVICE, SERVICE, USERSPACE, value),
    }
    if let Some(group) = on.filter(|_| value == "false") {
        // The operator removes it by `managedFields`, which the cluster in memory does not keep.
        let template = json!({ "metadata": { "annotations": { USERSPACE: null } } });
        cluster.apply(Kind::STATEFUL_SET, group, json!({ "spec": { "template": template } }));
    }
    // The StatefulSet controller or the rollout would do this.
    cluster.names(Kind::POD).iter().for_each(|pod| cluster.delete(Kind::POD, pod));
    cluster.settle();
}

fn in_userspace(on: Option<&str>) -> TestCluster {
    let cluster = in_the_kernel(on);
    switch(&cluster, on, "true");
    cluster
}

fn is_privileged(cluster: &TestCluster) -> bool {
    cluster.all(Kind::STATEFUL_SET)[0].json().to_string().contains(r#"{"name":"TS_USERSPACE","value":"false"}"#)
}

/// How many Services the group forwards in the kernel.
fn kernel_forwards(cluster: &TestCluster) -> usize {
    let Some(map) = cluster.get(Kind::CONFIG_MAP, "pg-ingress-config") else { return 0 };
    let map = map.body::<ConfigMap>().unwrap();
    let forwards: Value = serde_json::from_slice(map.binary_data.get("ingress-config.json").unwrap_or(b"{}")).unwrap();
    forwards.as_object().unwrap().len()
}

#[test]
fn a_service_is_forwarded_by_tcp_until_the_privilege_is_back() {
    for on in PLACES {
        let cluster = in_userspace(on);
        assert!(!is_privileged(&cluster), "{on:?}");
        assert_eq!(site(&cluster)["TCP"], json!({ "80": { "TCPForward": "10.96.0.9:80" } }), "{on:?}");
        assert_eq!(kernel_forwards(&cluster), 0);
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None, "{on:?}");
        assert_eq!(cluster.fresh_writes(), [""; 0]);

        switch(&cluster, on, "false");
        assert!(is_privileged(&cluster), "{on:?}");
        assert_eq!(site(&cluster)["TCP"], Value::Null, "{on:?}");
        // Without a file, the proxy would go on with the config in its state.
        assert!(cluster.all(Kind::STATEFUL_SET)[0].json().to_string().contains("TS_SERVE_CONFIG"), "{on:?}");
        assert_eq!(kernel_forwards(&cluster), usize::from(on.is_some()));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None, "{on:?}");
    }
}

#[test]
fn the_proxy_protocol_is_sent_in_userspace_and_refused_in_the_kernel() {
    for on in PLACES {
        let cluster = in_userspace(on);
        annotate(&cluster, Kind::SERVICE, SERVICE, PROXY_PROTOCOL, "2");
        assert_eq!(site(&cluster)["TCP"]["80"]["ProxyProtocol"], 2, "{on:?}");

        let cluster = in_the_kernel(on);
        annotate(&cluster, Kind::SERVICE, SERVICE, PROXY_PROTOCOL, "2");
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), Some(Cause::Invalid), "{on:?}");
    }
}

#[test]
fn a_udp_port_is_a_fault_and_costs_no_tcp_port() {
    for on in PLACES {
        let cluster = in_userspace(on);
        set_ports(&cluster, json!([{ "name": "a", "port": 80 }, { "name": "b", "port": 53, "protocol": "UDP" }]));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), Some(Cause::Invalid), "{on:?}");
        assert_eq!(site(&cluster)["TCP"], json!({ "80": { "TCPForward": "10.96.0.9:80" } }), "{on:?}");
    }
}

#[test]
fn a_group_that_carries_udp_keeps_its_privilege_and_says_why() {
    let cluster = in_the_kernel(Some("pg"));
    set_ports(&cluster, json!([{ "port": 53, "protocol": "UDP" }]));
    switch(&cluster, Some("pg"), "true");
    assert!(is_privileged(&cluster));
    assert_eq!(kernel_forwards(&cluster), 1);
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::Invalid));
}

#[test]
fn a_suspended_service_closes_a_port_and_opens_none() {
    for on in PLACES {
        let cluster = in_userspace(on);
        annotate(&cluster, Kind::SERVICE, SERVICE, SUSPEND, "true");
        set_ports(&cluster, json!([{ "port": 81 }]));
        let config = site(&cluster).to_string();
        assert!(!config.contains("10.96.0.9"), "{on:?}: {config}");
    }
}

#[test]
fn a_suspended_service_keeps_its_group_privileged() {
    let cluster = in_the_kernel(Some("pg"));
    annotate(&cluster, Kind::SERVICE, SERVICE, SUSPEND, "true");
    switch(&cluster, Some("pg"), "true");
    assert!(is_privileged(&cluster));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::Invalid));

    annotate(&cluster, Kind::SERVICE, SERVICE, SUSPEND, "false");
    assert!(!is_privileged(&cluster));
}

#[test]
fn the_annotation_counts_even_if_it_comes_with_the_upgrade() {
    let cluster = in_the_kernel(Some("pg"));
    let key = "tailkeeper.dev/template";
    let workload = cluster.get(Kind::STATEFUL_SET, "pg").unwrap();
    let mut record: Value = serde_json::from_str(workload.meta.annotation(key).unwrap()).unwrap();
    record["inputs"].as_object_mut().unwrap().remove("userspace").unwrap();
    cluster.apply(Kind::STATEFUL_SET, "pg", json!({ "metadata": { "annotations": { key: record.to_string() } } }));
    switch(&cluster, Some("pg"), "true");
    assert!(!is_privileged(&cluster));
}

#[test]
fn a_port_is_closed_while_any_pod_is_too_old_to_send_its_header() {
    for on in PLACES {
        let cluster = in_userspace(on);
        annotate(&cluster, Kind::SERVICE, SERVICE, PROXY_PROTOCOL, "2");
        let pod = cluster.names(Kind::POD).remove(0);
        let old = json!([{ "name": "tailscale", "image": "tailscale/tailscale:v1.90.9" }]);
        cluster.apply(Kind::POD, &pod, json!({ "spec": { "containers": old } }));
        assert_eq!(site(&cluster)["TCP"], json!({ "80": { "TCPForward": "127.0.0.1:0" } }), "{on:?}");
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), Some(Cause::ProxyImageTooOld), "{on:?}");

        cluster.delete(Kind::POD, &pod);
        assert_eq!(site(&cluster)["TCP"]["80"]["ProxyProtocol"], 2, "{on:?}");
    }
}
