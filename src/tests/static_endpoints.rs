//! The node ports of Connectors, beside those of groups.

use serde_json::{Value, json};
use tailkeeper_api::{Connector, ProxyClass, ProxyGroup};
use tailkeeper_engine::{Cached, Kind};

use super::cluster::TestCluster;
use crate::base::{Cause, labels, replica_name};
use crate::cache::Body;
use crate::converge::Parent;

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
