//! The API server proxy on the operator's device. The end-to-end tests start its Pod, and the lab sends kubectl through it.

use serde_json::{Value, json};
use tailkeeper_api::KubeApiServerMode;
use tailkeeper_engine::{Cached, Kind};
use tailkeeper_tailscale::proxy::Config;

use super::cluster::TestCluster;
use crate::base::{ApiProxySettings, Cause, Settings};
use crate::cache::{Index, Secret};
use crate::kinds::api_proxy::{self, NAME, TASK};
use crate::records::installation;

const FRONT_CONFIG: &str = "tailkeeper-api-proxy-0-config";
const AUTHENTICATOR: &str = "tailkeeper-api-proxy-authenticator";
const AUTHENTICATOR_CONFIG: &str = "tailkeeper-api-proxy-authenticator-config";

fn settings(mode: KubeApiServerMode) -> Settings {
    let proxy = ApiProxySettings { mode, hostname: "cluster".into(), tags: vec!["tag:k8s-operator".into()] };
    Settings { api_proxy: Some(proxy), ..Settings::default() }
}

fn installed() -> TestCluster {
    let cluster = TestCluster::under(settings(KubeApiServerMode::Auth));
    cluster.apply(Kind::SERVICE_ACCOUNT, NAME, json!({}));
    let pod = json!({ "containers": [{ "name": "tailkeeper", "image": "tailkeeper:1" }] });
    cluster.apply(Kind::DEPLOYMENT, "tailkeeper", json!({ "spec": { "template": { "spec": pod } } }));
    cluster
}

fn secret(cluster: &TestCluster, name: &str) -> Cached<Secret> {
    Cached::of(&cluster.get(Kind::SECRET, name).unwrap()).unwrap()
}

/// Spends the key in `config` as a proxy would, and gives the device's ID.
fn log_in(cluster: &TestCluster, config: &str, state: &str) -> String {
    let key = Config::stored_key(&secret(cluster, config).data).unwrap();
    let id = cluster.tailnet.edit(|tailnet| tailnet.log_in(key.expose(), state)).unwrap().id;
    cluster.write_files(state, &[("device_id", &id), ("_machinekey", &cluster.give_machine_key(&id))]);
    cluster.drain();
    id
}

fn owner_id(cluster: &TestCluster) -> String {
    cluster.cache.read(|view| installation::owner_id(view).as_str().into())
}

#[test]
fn it_takes_the_official_operators_device_and_gives_the_second_one_its_tags() {
    let cluster = installed();
    let official = cluster.tailnet.edit(|tailnet| tailnet.add_device("cluster", &["tag:retagged".into()])).id;
    let profile = json!({ "Config": { "NodeID": official } }).to_string();
    cluster.write_files("operator", &[("_current-profile", "profile-1"), ("profile-1", &profile)]);
    cluster.write_files("operator", &[("_machinekey", cluster.give_machine_key(&official))]);
    cluster.drain();
    assert_eq!(cluster.tailnet.state().keys.len(), 1, "the operator's device needs no key");
    let second = log_in(&cluster, AUTHENTICATOR_CONFIG, AUTHENTICATOR);
    let tags = || cluster.tailnet.state().devices[&second].tags.clone();
    assert_eq!((tags(), owner_id(&cluster)), (vec!["tag:retagged".to_owned()], official.clone()));

    let served: Value =
        serde_json::from_slice(secret(&cluster, FRONT_CONFIG).data.get("serve-config").unwrap()).unwrap();
    let port = json!({ "TCPForward": "127.0.0.2:8080", "TerminateTLS": "${TS_CERT_DOMAIN}", "ProxyProtocol": 2 });
    assert_eq!(served, json!({ "TCP": { "443": port } }));
    cluster.write_files("operator", &[("_serve_1", "{}")]);
    cluster.tailnet.edit(|tailnet| tailnet.devices.get_mut(&official).unwrap().tags = vec!["tag:again".into()]);
    cluster.restart();
    assert_eq!(
        Vec::from_iter(secret(&cluster, "operator").data.keys()),
        ["_current-profile", "_machinekey", "profile-1"]
    );
    assert_eq!((tags(), cluster.fresh_writes()), (vec!["tag:again".to_owned()], Vec::new()));

    let off = cluster.reopen(Settings::default());
    off.drain();
    assert_eq!(off.cache.read(|view| view.members(&Index::Children(TASK.on(""))).len()), 0);
    assert_eq!(Vec::from_iter(off.tailnet.state().devices.into_keys()), [official.as_str()]);
    assert_eq!(owner_id(&off), official);
}

#[test]
fn a_fresh_installation_gets_both_devices_and_keeps_its_owner_id() {
    let cluster = installed();
    cluster.drain();
    let before = owner_id(&cluster);
    let devices = [log_in(&cluster, FRONT_CONFIG, "operator"), log_in(&cluster, AUTHENTICATOR_CONFIG, AUTHENTICATOR)];
    assert!(devices.iter().all(|id| cluster.tailnet.state().devices[id].tags == ["tag:k8s-operator"]));
    cluster.delete(Kind::CONFIG_MAP, "tailkeeper-owner");
    cluster.drain();
    assert_eq!(owner_id(&cluster), before);
    assert!(Config::stored_key(&secret(&cluster, FRONT_CONFIG).data).is_none());
}

#[test]
fn a_change_of_mode_replaces_the_pod() {
    let cluster = installed();
    cluster.drain();
    let passing = cluster.reopen(settings(KubeApiServerMode::NoAuth));
    passing.drain();
    let template = |it: &TestCluster| it.get(Kind::STATEFUL_SET, NAME).unwrap().json()["spec"]["template"].take();
    assert_ne!(template(&cluster), template(&passing));
    let mode = Config::stored_field::<String>(&secret(&passing, AUTHENTICATOR_CONFIG).data, "/APIServerProxy/Mode");
    assert_eq!(mode.unwrap(), "noauth");
}

#[test]
fn it_is_refused_without_its_account_or_on_an_image_that_would_not_know_the_caller() {
    let old = Settings { k8s_proxy_image: "k8s-proxy:v1.94.2".into(), ..settings(KubeApiServerMode::Auth) };
    for (settings, words) in [(settings(KubeApiServerMode::Auth), "apiServerProxyConfig.mode"), (old, "v1.96")] {
        let cluster = TestCluster::under(settings);
        cluster.drain();
        let problem = cluster.cache.read(api_proxy::status::summary).unwrap().problem.unwrap();
        assert!(problem.message().contains(words) && cluster.names(Kind::STATEFUL_SET).is_empty(), "{problem}");
    }
}

#[test]
fn the_operators_device_outlasts_a_request_for_a_key_unless_it_is_gone() {
    let cluster = installed();
    cluster.drain();
    let device = log_in(&cluster, FRONT_CONFIG, "operator");
    let profile = json!({ "Config": { "NodeID": device } }).to_string();
    cluster.write_files("operator", &[("_current-profile", "profile-1"), ("profile-1", &profile)]);
    cluster.tailnet.edit(|tailnet| tailnet.devices.values_mut().for_each(|device| device.online = false));
    let asks = || {
        cluster.cache.engine.forget_all_facts();
        let labels = crate::base::labels::children_of("api-proxy", NAME);
        cluster.apply(Kind::POD, "tailkeeper-api-proxy-0", json!({ "metadata": { "labels": labels } }));
        cluster.write_files("operator", &[("reissue_authkey", "no-authkey")]);
        cluster.drain();
        (Config::stored_key(&secret(&cluster, FRONT_CONFIG).data).is_some(), cluster.names(Kind::POD).len())
    };
    assert_eq!((asks(), secret(&cluster, "operator").state().is_sound()), ((false, 0), true));
    assert!(cluster.tailnet.delete_device(&device));
    assert_eq!(asks(), (true, 1));
}

#[test]
fn the_port_closes_if_the_front_turns_out_too_old_to_name_the_caller() {
    let cluster = installed();
    cluster.write_files("operator", &[("tailscale_capver", "130")]);
    cluster.drain();
    assert_eq!(secret(&cluster, FRONT_CONFIG).data.text("serve-config"), Some("{}"));
    let problem = cluster.cache.read(api_proxy::status::summary).unwrap().problem.unwrap();
    assert_eq!(problem.cause, Cause::ProxyImageTooOld);
}

#[test]
fn an_upgrade_of_tailkeeper_leaves_the_pod_alone() {
    let cluster = installed();
    cluster.drain();
    let pod = json!({ "containers": [{ "name": "tailkeeper", "image": "tailkeeper:2" }] });
    cluster.apply(Kind::DEPLOYMENT, "tailkeeper", json!({ "spec": { "template": { "spec": pod } } }));
    cluster.drain();
    let workload = cluster.get(Kind::STATEFUL_SET, NAME).unwrap().json();
    assert_eq!(workload["spec"]["template"]["spec"]["containers"][1]["image"], "tailkeeper:1");
}
