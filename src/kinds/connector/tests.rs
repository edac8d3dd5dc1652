//! The routes in an app connector's config, on the cluster in memory.

use serde_json::{Value, json};
use tailkeeper_api::Connector;
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::Config;

use crate::cache::{Body, Secret};
use crate::tests::cluster::TestCluster;

const RECORD: &str = "tailkeeper.dev/withdrawn-routes";
const LISTED: &str = "203.0.113.0/24";
const LEARNT: &str = "198.51.100.7/32";
const IN_POLICY: &str = "192.0.2.0/28";

fn set_routes(cluster: &TestCluster, routes: Value) {
    cluster.apply(Connector::KIND, "apps", json!({ "spec": { "appConnector": { "routes": routes } } }));
    cluster.drain();
}

fn running() -> TestCluster {
    let cluster = TestCluster::new();
    set_routes(&cluster, json!([LISTED]));
    cluster.settle();
    cluster
}

fn replica(cluster: &TestCluster) -> String {
    format!("{}-0", cluster.names(Kind::STATEFUL_SET)[0])
}

/// Has the proxy store that it advertises these routes.
fn store_routes(cluster: &TestCluster, routes: &[&str]) {
    let secret = cluster.get(Kind::SECRET, &replica(cluster)).unwrap().body::<Secret>().unwrap();
    let mut profile: Value = serde_json::from_slice(secret.data.get("profile-1").unwrap()).unwrap();
    profile["AdvertiseRoutes"] = json!(routes);
    cluster.write_files(&replica(cluster), &[("profile-1", profile.to_string())]);
    cluster.drain();
}

/// Has the proxy store that the tailnet's policy gives it these routes.
fn store_policy_routes(cluster: &TestCluster, routes: &[&str]) {
    let stored = json!({ "Control": routes, "Domains": { "example.com": ["198.51.100.7"] } });
    cluster.write_files(&replica(cluster), &[("profile-1___routeInfo", stored.to_string())]);
    cluster.drain();
}

fn in_config(cluster: &TestCluster) -> Option<Value> {
    let secret = cluster.get(Kind::SECRET, &replica(cluster)).unwrap().body::<Secret>().unwrap();
    Config::stored_field(&secret.data, "/AdvertiseRoutes")
}

#[test]
fn the_empty_list_stays_until_the_proxy_has_applied_it_and_never_returns() {
    let cluster = running();
    let workload = || cluster.all(Kind::STATEFUL_SET)[0].meta.resource_version.clone();
    let before = workload();
    store_routes(&cluster, &[LISTED, LEARNT]);
    set_routes(&cluster, Value::Null);
    cluster.restart();
    assert_eq!(in_config(&cluster), Some(json!([])));

    store_routes(&cluster, &[LEARNT]);
    assert_eq!(in_config(&cluster), None);
    assert_eq!(cluster.get(Kind::SECRET, &replica(&cluster)).unwrap().meta.annotation(RECORD), None);

    // The tailnet's policy may give it the very route that the spec gave up.
    store_routes(&cluster, &[LEARNT, LISTED]);
    let versions = cluster.versions();
    cluster.restart();
    assert_eq!((in_config(&cluster), cluster.versions(), workload()), (None, versions, before));
}

#[test]
fn a_proxy_that_had_yet_to_apply_the_last_list_keeps_the_empty_one_until_its_next_pod() {
    let cluster = running();
    store_routes(&cluster, &["10.0.0.0/8"]);
    set_routes(&cluster, Value::Null);
    assert_eq!(in_config(&cluster), Some(json!([])));

    cluster.delete(Kind::POD, &replica(&cluster));
    cluster.drain();
    assert_eq!(in_config(&cluster), Some(json!([])));
    cluster.settle();
    assert_eq!(in_config(&cluster), None);
}

#[test]
fn an_earlier_releases_empty_list_goes_from_a_proxy_that_runs() {
    let cluster = running();
    store_routes(&cluster, &[LEARNT]);
    set_routes(&cluster, Value::Null);
    let annotations = json!({ RECORD: null });
    cluster.apply(Kind::SECRET, &replica(&cluster), json!({ "metadata": { "annotations": annotations } }));
    cluster.drain();
    assert_eq!(in_config(&cluster), None);
}

#[test]
fn the_list_follows_the_policys_routes_while_it_is_an_app_connectors() {
    let cluster = running();
    store_policy_routes(&cluster, &[IN_POLICY, LISTED, "0.0.0.0/0", "10.0.0.1/8"]);
    assert_eq!(in_config(&cluster), Some(json!([LISTED, IN_POLICY])));
    store_policy_routes(&cluster, &[]);
    assert_eq!(in_config(&cluster), Some(json!([LISTED])));

    store_policy_routes(&cluster, &[IN_POLICY]);
    let spec = json!({ "appConnector": null, "subnetRouter": { "advertiseRoutes": [LISTED] } });
    cluster.apply(Connector::KIND, "apps", json!({ "spec": spec }));
    cluster.drain();
    assert_eq!(in_config(&cluster), Some(json!([LISTED])));
}

#[test]
fn a_withdrawal_keeps_the_policys_routes() {
    let cluster = running();
    let wider = "10.0.0.0/8";
    store_policy_routes(&cluster, &[wider]);
    store_routes(&cluster, &[wider, LISTED, LEARNT]);
    set_routes(&cluster, Value::Null);
    cluster.restart();
    assert_eq!(in_config(&cluster), Some(json!([wider])));

    store_routes(&cluster, &[wider, LEARNT]);
    assert_eq!(in_config(&cluster), None);
}
