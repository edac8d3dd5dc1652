//! Which image each kind runs by default, that a new default moves nothing, and how every Pod may pull.

use std::collections::BTreeMap;

use clap::CommandFactory;
use serde_json::{Value, json};
use tailkeeper_api::{Connector, DnsConfig, KubeApiServerMode, PeerRelay, ProxyClass, ProxyGroup, Recorder};
use tailkeeper_engine::{Kind, Object};

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::base::{ApiProxySettings, Settings};
use crate::cache::Body;
use crate::kinds::api_proxy::NAME as API_PROXY;
use crate::records::template::ANNOTATION;
use crate::workload::image::lacks_api_proxy_fix;
use crate::workload::inherit::{ALLOW_DOWNGRADE, REFRESH, main_image};
use tailkeeper_api::images::{DEFAULT_K8S_PROXY_IMAGE, DEFAULT_PROXY_IMAGE, DEFAULT_RELEASE};

/// How many workloads [`with_every_kind`] makes.
const WORKLOADS: usize = 11;
/// An argument that only a template from before has. It goes when that template is replaced.
const EARLIER: &str = "--earlier";

/// The settings of the chart's default values, with the API server proxy on the operator's device.
fn of_chart() -> Settings {
    let tags = vec!["tag:k8s-operator".into()];
    Settings {
        proxy_image: DEFAULT_PROXY_IMAGE.into(),
        proxy_image_is_default: true,
        k8s_proxy_image: DEFAULT_K8S_PROXY_IMAGE.into(),
        api_proxy: Some(ApiProxySettings { mode: KubeApiServerMode::NoAuth, hostname: "cluster".into(), tags }),
        ..Settings::default()
    }
}

/// The settings of a binary that is given no image.
fn of_binary() -> Settings {
    Settings { proxy_image_is_default: false, ..of_chart() }
}

fn add_api_proxy_prerequisites(cluster: &TestCluster) {
    cluster.apply(Kind::SERVICE_ACCOUNT, API_PROXY, json!({}));
    let pod = json!({ "containers": [{ "name": "tailkeeper", "image": "tailkeeper:1" }] });
    cluster.apply(Kind::DEPLOYMENT, "tailkeeper", json!({ "spec": { "template": { "spec": pod } } }));
}

fn with_every_kind(settings: Settings) -> TestCluster {
    let cluster = TestCluster::under(settings);
    add_api_proxy_prerequisites(&cluster);
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": {} }));
    cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
    cluster.apply(ProxyGroup::KIND, "out", group("egress", 1));
    let mut api = group("kube-apiserver", 1);
    api["spec"]["kubeAPIServer"] = json!({ "mode": "noauth" });
    cluster.apply(ProxyGroup::KIND, "api", api);
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "exitNode": true } }));
    cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": {} }));
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } }));
    cluster.apply(DnsConfig::KIND, "dns", json!({ "spec": { "nameserver": {} } }));
    cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", None));
    cluster.apply(Kind::INGRESS, "shop/site", ingress("site", None));
    cluster.drain();
    assert_eq!(templates(&cluster).len(), WORKLOADS, "{:?}", templates(&cluster).keys());
    cluster
}

fn workloads(cluster: &TestCluster) -> Vec<std::sync::Arc<Object>> {
    let mut all = [cluster.all(Kind::STATEFUL_SET), cluster.all(Kind::DEPLOYMENT)].concat();
    all.retain(|workload| workload.meta.name != "tailkeeper");
    all
}

/// The Pod templates, by workload.
fn templates(cluster: &TestCluster) -> BTreeMap<String, Value> {
    let entry = |workload: &Object| (workload.meta.name.to_string(), workload.json()["spec"]["template"].take());
    workloads(cluster).iter().map(|workload| entry(workload)).collect()
}

/// The images of all containers but our own, by workload.
fn images(cluster: &TestCluster) -> BTreeMap<String, Vec<String>> {
    let mut images = BTreeMap::new();
    for (name, template) in templates(cluster) {
        let lists = ["containers", "initContainers"].map(|list| template["spec"][list].as_array());
        let containers = lists.into_iter().flatten().flatten().filter(|container| container["name"] != "filter");
        images.insert(name, containers.map(|container| container["image"].as_str().unwrap().to_owned()).collect());
    }
    images
}

fn assert_all_run(cluster: &TestCluster, tag: &str) {
    for (name, images) in images(cluster) {
        assert!(images.iter().all(|image| image.ends_with(&format!(":{tag}"))), "{name} runs {images:?}");
    }
}

fn refresh_all(cluster: &TestCluster, request: &str) {
    for workload in workloads(cluster) {
        let annotations = json!({ "metadata": { "annotations": { REFRESH: request } } });
        cluster.apply(workload.kind, &workload.meta.name, annotations);
    }
    cluster.drain();
}

/// The cluster of a release that defaulted to `latest` and `stable`, and recorded those as if its user had named them.
fn left_by_moving_defaults(proxy_tag: &str, is_default: bool) -> TestCluster {
    let cluster = with_every_kind(Settings {
        proxy_image: format!("tailscale/tailscale:{proxy_tag}"),
        proxy_image_is_default: is_default,
        k8s_proxy_image: "tailscale/k8s-proxy:latest".into(),
        ..of_chart()
    });
    for workload in workloads(&cluster) {
        let name = workload.meta.name.as_str();
        let mut template = workload.json()["spec"]["template"].take();
        let mut record: Value = serde_json::from_str(workload.meta.annotation(ANNOTATION).unwrap()).unwrap();
        let containers = &mut template["spec"]["containers"];
        containers[0]["args"] = json!([EARLIER]);
        match name {
            "nameserver" => {
                containers[0]["image"] = "tailscale/k8s-nameserver:stable".into();
                record["isImageNamed"] = true.into();
            }
            "recorder" => containers[0]["image"] = "tailscale/tsrecorder:stable".into(),
            API_PROXY => containers[2]["image"] = "tailscale/k8s-proxy:v1.102.5".into(),
            _ => {}
        }
        record["image"] = containers[0]["image"].clone();
        record["generated"] = "earlier".into();
        record.as_object_mut().unwrap().remove("defaultRelease");
        let metadata = json!({ "annotations": { ANNOTATION: record.to_string() } });
        cluster.apply(workload.kind, name, json!({ "metadata": metadata, "spec": { "template": template } }));
    }
    cluster
}

/// Makes every workload what the official operator of this release would have left.
fn leave_as_official(cluster: &TestCluster, tag: &str) {
    for workload in workloads(cluster) {
        let template = workload.json()["spec"]["template"].to_string().replace(DEFAULT_RELEASE, tag);
        let template: Value = serde_json::from_str(&template).unwrap();
        let write = json!({ "manager": "operator", "time": "2026-01-01T00:00:00Z" });
        let metadata = json!({ "annotations": { ANNOTATION: null }, "managedFields": [write] });
        let fields = json!({ "metadata": metadata, "spec": { "template": template } });
        cluster.apply(workload.kind, &workload.meta.name, fields);
    }
}

/// Edits something that feeds the template of each kind whose default image has an input of its own.
fn edit_templates(cluster: &TestCluster) {
    let pod = json!({ "tolerations": [{ "operator": "Exists" }] });
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "statefulSet": { "pod": pod } } }));
    for name in ["in", "api"] {
        cluster.apply(ProxyGroup::KIND, name, json!({ "spec": { "proxyClass": "class" } }));
    }
    cluster.apply(DnsConfig::KIND, "dns", json!({ "spec": { "nameserver": { "pod": pod } } }));
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "statefulSet": { "pod": pod } } }));
}

#[test]
fn the_flags_the_chart_and_every_kind_default_to_one_release_that_has_the_fixes() {
    assert!(!lacks_api_proxy_fix(DEFAULT_K8S_PROXY_IMAGE));
    let chart: Value = serde_saphyr::from_str(include_str!("../../deploy/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["annotations"]["tailkeeper.dev/tailscale-version"], DEFAULT_RELEASE);
    assert!(include_str!("../../deploy/install.yaml").contains(DEFAULT_PROXY_IMAGE));
    assert!(include_str!("../../docs/install.md").contains(DEFAULT_RELEASE));

    let command = crate::cli::Command::command();
    let run = command.find_subcommand("run").unwrap();
    for (flag, image) in [("proxy-image", DEFAULT_PROXY_IMAGE), ("k8s-proxy-image", DEFAULT_K8S_PROXY_IMAGE)] {
        let argument = run.get_arguments().find(|argument| argument.get_long() == Some(flag)).unwrap();
        assert_eq!(argument.get_default_values(), [image]);
    }
}

#[test]
fn every_container_of_every_kind_runs_the_default_release() {
    assert_all_run(&with_every_kind(of_chart()), DEFAULT_RELEASE);
}

#[test]
fn an_upgrade_from_moving_defaults_restarts_nothing() {
    for (earlier, settings) in [
        (left_by_moving_defaults("v1.102.5", true), of_chart()),
        (left_by_moving_defaults("latest", false), of_binary()),
    ] {
        let upgraded = earlier.reopen(settings);
        upgraded.drain();
        upgraded.restart();
        assert_eq!(images(&upgraded), images(&earlier));
        for (name, template) in templates(&upgraded) {
            // A Recorder's template names the login server, which each test cluster has for itself.
            assert!(name == "recorder" || template == templates(&earlier)[&name], "{name} was restarted");
        }
    }
}

#[test]
fn a_moving_tag_outlasts_an_edit_even_one_that_comes_with_the_upgrade() {
    for is_upgraded_first in [true, false] {
        let earlier = left_by_moving_defaults("latest", false);
        let upgraded = earlier.reopen(of_binary());
        if is_upgraded_first {
            upgraded.drain();
        }
        edit_templates(&upgraded);
        upgraded.drain();
        for name in ["in", "api", "nameserver", "recorder"] {
            assert!(!templates(&upgraded)[name].to_string().contains(EARLIER), "the edit did not reach {name}");
        }
        assert_eq!(images(&upgraded), images(&earlier));
    }
}

#[test]
fn a_refresh_raises_an_older_release_and_replaces_a_moving_tag_only_if_allowed() {
    let upgraded = left_by_moving_defaults("v1.102.5", true).reopen(of_chart());
    upgraded.drain();
    refresh_all(&upgraded, "true");
    let moving = [
        ("api", "tailscale/k8s-proxy:latest"),
        ("nameserver", "tailscale/k8s-nameserver:stable"),
        ("recorder", "tailscale/tsrecorder:stable"),
    ];
    for (name, images) in images(&upgraded) {
        match moving.iter().find(|(workload, _)| *workload == name) {
            Some((_, image)) => assert_eq!(images, [*image]),
            None => assert!(images.iter().all(|image| image.ends_with(DEFAULT_RELEASE)), "{name} runs {images:?}"),
        }
    }

    // A Recorder keeps its image until one is named.
    upgraded.delete(Recorder::KIND, "recorder");
    upgraded.drain();
    refresh_all(&upgraded, ALLOW_DOWNGRADE);
    assert_all_run(&upgraded, DEFAULT_RELEASE);
}

#[test]
fn to_name_the_default_release_in_place_of_latest_is_a_change() {
    let cluster = with_every_kind(Settings { proxy_image: "tailscale/tailscale:latest".into(), ..of_binary() });
    let next = cluster.reopen(of_binary());
    next.drain();
    assert_all_run(&next, DEFAULT_RELEASE);
}

#[test]
fn a_newer_official_release_outlasts_the_move_an_edit_and_a_refresh() {
    let cluster = with_every_kind(of_chart());
    // The official operator has no workload for it.
    cluster.delete(Kind::STATEFUL_SET, API_PROXY);
    leave_as_official(&cluster, "v1.106.5");
    cluster.drain();
    edit_templates(&cluster);
    cluster.drain();
    refresh_all(&cluster, "true");

    let mut images = images(&cluster);
    assert_eq!(images.remove(API_PROXY).unwrap(), ["tailscale/tailscale:v1.106.5", DEFAULT_K8S_PROXY_IMAGE]);
    assert!(images.values().flatten().all(|image| image.ends_with(":v1.106.5")), "{images:?}");
}

#[test]
fn the_operators_device_follows_neither_an_older_official_release_nor_a_moving_tag() {
    for tag in ["v1.102.3", "unstable", "unstable-v1.107.9"] {
        let cluster = with_every_kind(of_chart());
        cluster.delete(Kind::STATEFUL_SET, API_PROXY);
        leave_as_official(&cluster, tag);
        cluster.drain();
        assert_eq!(main_image(&templates(&cluster)[API_PROXY]), DEFAULT_PROXY_IMAGE, "beside {tag}");
    }
}

#[test]
fn an_ingress_that_forwards_cluster_traffic_listens_beyond_its_tunnel() {
    let cluster = TestCluster::under(of_chart());
    cluster.apply(Kind::SERVICE, "shop/web", json!({ "spec": exposed("web", None)["spec"] }));
    let mut forwarding = ingress("forwarding", None);
    forwarding["metadata"]["annotations"]["tailscale.com/experimental-forward-cluster-traffic-via-ingress"] =
        "true".into();
    cluster.apply(Kind::INGRESS, "shop/forwarding", forwarding);
    cluster.apply(Kind::INGRESS, "shop/plain", ingress("plain", None));
    cluster.drain();
    let listens = |template: &Value| template.to_string().contains("TS_SERVE_ALLOW_ALL_INTERFACES");
    assert_eq!(Vec::from_iter(templates(&cluster).values().map(listens)), [true, false]);
}

/// The pull secrets of a Pod. Kubernetes gives it those of its account only if it lists none itself.
fn pull_secrets(cluster: &TestCluster, template: &Value) -> Value {
    let pod = &template["spec"];
    if pod["imagePullSecrets"].as_array().is_some_and(|secrets| !secrets.is_empty()) {
        return pod["imagePullSecrets"].clone();
    }
    let account = cluster.get(Kind::SERVICE_ACCOUNT, pod["serviceAccountName"].as_str().unwrap()).unwrap();
    account.json()["imagePullSecrets"].take()
}

/// Gives the pull secret `mirror` to the accounts that the chart makes.
fn install_pull_secret(cluster: &TestCluster) {
    for account in ["proxies", API_PROXY] {
        cluster.apply(Kind::SERVICE_ACCOUNT, account, json!({ "imagePullSecrets": [{ "name": "mirror" }] }));
    }
    cluster.drain();
}

#[test]
fn the_charts_pull_secrets_reach_every_kind_and_restart_none() {
    let cluster = with_every_kind(of_chart());
    let before = templates(&cluster);
    install_pull_secret(&cluster);
    assert_eq!(templates(&cluster), before);
    for (name, template) in &before {
        assert_eq!(pull_secrets(&cluster, template), json!([{ "name": "mirror" }]), "{name}");
    }
}

#[test]
fn the_charts_pull_secrets_join_a_pods_own_in_every_kind() {
    let mut settings = of_chart();
    settings.rules.default_proxy_class = Some("class".into());
    let cluster = with_every_kind(settings);
    let pod = json!({ "imagePullSecrets": [{ "name": "own" }] });
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "statefulSet": { "pod": pod } } }));
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "proxyClass": "class" } }));
    cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": { "proxyClass": "class" } }));
    cluster.apply(DnsConfig::KIND, "dns", json!({ "spec": { "nameserver": { "pod": pod } } }));
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "statefulSet": { "pod": pod } } }));
    cluster.drain();

    let before = templates(&cluster);
    install_pull_secret(&cluster);
    assert_eq!(templates(&cluster), before);
    refresh_all(&cluster, "true");
    for (name, template) in templates(&cluster) {
        assert_eq!(pull_secrets(&cluster, &template), json!([{ "name": "own" }, { "name": "mirror" }]), "{name}");
    }
}
