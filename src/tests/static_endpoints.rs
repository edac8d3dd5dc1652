//! The node ports of Connectors, beside those of groups, and the addresses that both advertise.

use serde_json::{Value, json};
use tailkeeper_api::{Connector, ProxyClass, ProxyGroup};
use tailkeeper_engine::{Cached, Kind};

use super::cluster::TestCluster;
use crate::base::{Cause, labels, replica_name};
use crate::cache::Body;
use crate::converge::Parent;
use crate::records::template;
use crate::workload::static_endpoints;

fn set_ports(cluster: &TestCluster, last: u16) {
    let ports = json!({ "nodePort": { "ports": [{ "port": 30_000, "endPort": last }] } });
    cluster.apply(ProxyClass::KIND, "direct", json!({ "spec": { "staticEndpoints": ports } }));
}

/// A Connector `exit` of two replicas, whose class has no settings yet.
fn with_connector() -> TestCluster {
    let cluster = TestCluster::new();
    let addresses = json!([{ "type": "ExternalIP", "address": "203.0.113.7" }]);
    cluster.apply(Kind::NODE, "node", json!({ "status": { "addresses": addresses } }));
    cluster.apply(ProxyClass::KIND, "direct", json!({ "spec": {} }));
    let spec = json!({ "exitNode": true, "replicas": 2, "hostnamePrefix": "exit", "proxyClass": "direct" });
    cluster.apply(Connector::KIND, "exit", json!({ "spec": spec }));
    cluster
}

fn advertised(cluster: &TestCluster) -> Value {
    let status = cluster.get(Connector::KIND, "exit").unwrap().json()["status"].take();
    status["devices"].as_array().unwrap().iter().map(|device| device["staticEndpoints"].clone()).collect()
}

fn workload(cluster: &TestCluster) -> String {
    cluster.names(Kind::STATEFUL_SET).into_iter().find(|name| name.starts_with("ts-exit-")).unwrap()
}

fn listen_port(cluster: &TestCluster) -> Option<u16> {
    let workload = cluster.get(Kind::STATEFUL_SET, &workload(cluster)).unwrap().json();
    let mut env = workload["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap().iter();
    env.find(|variable| variable["name"] == "PORT").map(|port| port["value"].as_str().unwrap().parse().unwrap())
}

fn node_port_services(cluster: &TestCluster) -> Vec<String> {
    cluster.names(Kind::SERVICE).into_iter().filter(|name| name.ends_with("-nodeport")).collect()
}

#[test]
fn a_connector_and_a_group_share_the_ports_of_a_class() {
    let cluster = with_connector();
    set_ports(&cluster, 30_001);
    cluster.settle();
    assert_eq!(advertised(&cluster), json!([["203.0.113.7:30000"], ["203.0.113.7:30001"]]));
    let service = cluster.get(Kind::SERVICE, "exit-1-nodeport").unwrap().json()["spec"].take();
    assert_eq!(service["selector"][labels::POD_NAME], replica_name(&workload(&cluster), 1));
    assert_eq!(service["ports"][0]["targetPort"], listen_port(&cluster).unwrap());

    cluster.apply(
        ProxyGroup::KIND,
        "pg",
        json!({ "spec": { "type": "egress", "replicas": 1, "proxyClass": "direct" } }),
    );
    cluster.settle();
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::StaticEndpointsUnavailable));
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "replicas": 1 } }));
    cluster.settle();
    assert_eq!(node_port_services(&cluster), ["exit-0-nodeport", "pg-0-nodeport"]);
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "replicas": 2 } }));
    cluster.settle();
    assert_eq!(cluster.problem(Connector::KIND, "exit"), Some(Cause::StaticEndpointsUnavailable));

    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "proxyClass": null } }));
    cluster.settle();
    assert_eq!(node_port_services(&cluster), ["pg-0-nodeport"]);
    assert_eq!((advertised(&cluster), listen_port(&cluster)), (json!([null, null]), None));
}

#[test]
fn nothing_is_opened_or_advertised_until_the_live_template_has_the_port() {
    let cluster = with_connector();
    cluster.settle();
    set_ports(&cluster, 30_001);
    let connector = Cached::<Connector>::of(&cluster.get(Connector::KIND, "exit").unwrap()).unwrap();
    let desired_state = cluster.cache.read(|view| Connector::desired_state(view, &connector)).unwrap();
    assert!(desired_state.children.iter().all(|child| !child.name.ends_with("-nodeport")));
    let mut files =
        desired_state.replicas.iter().flat_map(|it| &it.replicas).flat_map(|it| it.config.files(None, None));
    assert!(files.all(|(_, config)| !String::from_utf8_lossy(&config).contains("StaticEndpoints")));

    cluster.settle();
    assert_eq!(advertised(&cluster), json!([["203.0.113.7:30000"], ["203.0.113.7:30001"]]));
}

#[test]
fn a_port_that_another_operator_chose_outlasts_its_services() {
    let cluster = with_connector();
    set_ports(&cluster, 30_001);
    let mut labels = labels::children_of("connector", "exit");
    labels.insert(labels::PARENT_NAMESPACE.into(), String::new());
    let spec = json!({ "type": "NodePort", "ports": [{ "port": 4242, "targetPort": 4242, "nodePort": 30_001 }] });
    cluster.apply(Kind::SERVICE, "exit-0-nodeport", json!({ "metadata": { "labels": labels }, "spec": spec }));
    cluster.settle();
    assert_eq!(advertised(&cluster), json!([["203.0.113.7:30001"], ["203.0.113.7:30000"]]));
    node_port_services(&cluster).iter().for_each(|service| cluster.delete(Kind::SERVICE, service));
    cluster.settle();
    assert_eq!((listen_port(&cluster), node_port_services(&cluster).len()), (Some(4242), 2));
}

fn set_node(cluster: &TestCluster, name: &str, addresses: &[(&str, &str)]) {
    let addresses = Value::from_iter(addresses.iter().map(|(type_, ip)| json!({ "type": type_, "address": ip })));
    cluster.apply(Kind::NODE, name, json!({ "status": { "addresses": addresses } }));
}

/// A group `pg` of one replica with static endpoints, and a Node `a` with these addresses.
fn with_group(addresses: &[(&str, &str)]) -> TestCluster {
    let cluster = TestCluster::new();
    set_node(&cluster, "a", addresses);
    set_ports(&cluster, 30_001);
    let spec = json!({ "type": "ingress", "replicas": 1, "proxyClass": "direct" });
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": spec }));
    cluster
}

fn group_endpoints(cluster: &TestCluster) -> Value {
    cluster.settle();
    json!(cluster.cache.read(|view| static_endpoints::advertised(view, "pg-0-config")))
}

#[test]
fn internal_ips_are_advertised_while_no_selected_node_has_an_external_one() {
    let cluster = with_group(&[("InternalIP", "192.168.1.10")]);
    assert_eq!(group_endpoints(&cluster), json!(["192.168.1.10:30000"]));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), None);

    cluster.delete(Kind::NODE, "a");
    cluster.settle();
    set_node(&cluster, "b", &[("InternalIP", "192.168.1.11")]);
    assert_eq!(group_endpoints(&cluster), json!(["192.168.1.11:30000"]));

    set_node(&cluster, "c", &[("InternalIP", "192.168.1.12"), ("ExternalIP", "203.0.113.7")]);
    assert_eq!(group_endpoints(&cluster), json!(["203.0.113.7:30000"]));
}

#[test]
fn a_nodes_tailnet_address_is_no_endpoint() {
    let cluster = with_group(&[("InternalIP", "100.101.102.103"), ("InternalIP", "fd7a:115c:a1e0::1")]);
    assert_eq!(group_endpoints(&cluster), json!([]));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::StaticEndpointsUnavailable));
}

#[test]
fn a_replica_gives_up_external_ips_for_internal_ones_only_once_its_service_is_deleted() {
    let cluster = with_group(&[("InternalIP", "192.168.1.10"), ("ExternalIP", "203.0.113.7")]);
    assert_eq!(group_endpoints(&cluster), json!(["203.0.113.7:30000"]));
    set_node(&cluster, "a", &[("InternalIP", "192.168.1.10")]);
    assert_eq!(group_endpoints(&cluster), json!(["203.0.113.7:30000"]));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::StaticEndpointsUnavailable));

    cluster.delete(Kind::SERVICE, "pg-0-nodeport");
    assert_eq!(group_endpoints(&cluster), json!(["192.168.1.10:30000"]));
}

#[test]
fn a_running_group_gets_internal_ips_by_its_users_change_and_not_by_a_take_over() {
    for is_taken_over in [false, true] {
        let cluster = with_group(&[("InternalIP", "192.168.1.10")]);
        cluster.apply(ProxyClass::KIND, "direct", json!({ "spec": { "staticEndpoints": null } }));
        cluster.settle();
        let template = || cluster.get(Kind::STATEFUL_SET, "pg").unwrap().json()["spec"]["template"].take();
        let before = template();

        set_ports(&cluster, 30_001);
        if is_taken_over {
            let annotations = json!({ template::ANNOTATION: null });
            cluster.apply(Kind::STATEFUL_SET, "pg", json!({ "metadata": { "annotations": annotations } }));
            assert_eq!((group_endpoints(&cluster), node_port_services(&cluster).len()), (json!([]), 0));
            assert_eq!(template(), before);
        } else {
            assert_eq!(group_endpoints(&cluster), json!(["192.168.1.10:30000"]));
        }
    }
}
