//! What is found running stays, until its user changes something that feeds it.

use serde_json::{Value, json};
use tailkeeper_api::{Connector, DnsConfig, PeerRelay, ProxyClass, ProxyGroup, Recorder};
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, exposed, group, ingress};
use crate::apply::{Plan, Step};
use crate::base::{Cause, Settings, labels};
use crate::cache::Body;
use crate::records::template::{ANNOTATION, Inherited};
use crate::workload::inherit::{REFRESH, main_image};

const SET: Kind = Kind::STATEFUL_SET;

fn image(tag: &str, is_default: bool) -> Settings {
    Settings { proxy_image: format!("t:{tag}"), proxy_image_is_default: is_default, ..Settings::default() }
}

fn workloads(cluster: &TestCluster) -> Vec<(Kind, String)> {
    let of = |kind| cluster.names(kind).into_iter().map(move |name| (kind, name));
    of(SET).chain(of(Kind::DEPLOYMENT)).collect()
}

fn template(cluster: &TestCluster, kind: Kind, name: &str) -> Value {
    cluster.get(kind, name).unwrap().json()["spec"]["template"].take()
}

fn templates(cluster: &TestCluster) -> Vec<Value> {
    workloads(cluster).iter().map(|(kind, name)| template(cluster, *kind, name)).collect()
}

fn edit(cluster: &TestCluster, kind: Kind, name: &str, edit: impl FnOnce(&mut Value)) {
    let mut template = template(cluster, kind, name);
    edit(&mut template);
    cluster.apply(kind, name, json!({ "spec": { "template": template } }));
}

fn annotate(cluster: &TestCluster, kind: Kind, name: &str, key: &str, value: Option<&str>) {
    cluster.apply(kind, name, json!({ "metadata": { "annotations": { key: value } } }));
}

/// Makes every workload what a release with other templates would have left.
fn disown(cluster: &TestCluster, tag: &str) {
    for (kind, name) in workloads(cluster) {
        edit(cluster, kind, &name, |template| {
            template["spec"]["containers"][0]["image"] = format!("t:{tag}").into();
            template["spec"]["containers"][0]["args"] = json!(["--newer"]);
        });
        annotate(cluster, kind, &name, ANNOTATION, None);
    }
}

fn differences(cluster: &TestCluster) -> Vec<Vec<String>> {
    cluster.cache.read(|view| Inherited::all(view).into_iter().map(|(_, it)| it.differences).collect())
}

/// The reasons of the Events that the next passes would give.
fn warnings(cluster: &TestCluster) -> Vec<String> {
    let reason = |step: &Step| if let Step::Warn(_, event) = step { Some(event.reason.clone()) } else { None };
    cluster.plan_everything().0.iter().flat_map(Plan::steps).filter_map(reason).collect()
}

/// An egress group that was taken over from a release with this image.
fn inherited_group(tag: &str) -> TestCluster {
    let cluster = TestCluster::under(image("v1.102.3", true));
    cluster.apply(ProxyGroup::KIND, "pg", group("egress", 1));
    cluster.settle();
    disown(&cluster, tag);
    cluster.settle();
    cluster
}

fn with_every_kind(settings: Settings) -> TestCluster {
    let cluster = TestCluster::under(settings);
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "exitNode": true } }));
    cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": {} }));
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } }));
    cluster.apply(DnsConfig::KIND, "dns", json!({ "spec": { "nameserver": {} } }));
    cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
    cluster.apply(Kind::INGRESS, "shop/site", ingress("site", None));
    cluster.settle();
    cluster
}

#[test]
fn every_kind_keeps_what_it_finds_through_restarts_other_edits_and_tampering() {
    let cluster = with_every_kind(Settings::default());
    let generated = templates(&cluster);
    disown(&cluster, "v1.106.5");
    let found = templates(&cluster);
    cluster.settle();
    assert_eq!((templates(&cluster), differences(&cluster).len()), (found.clone(), 7));
    assert!(differences(&cluster).iter().all(|fields| fields.iter().any(|it| it.ends_with("].args"))));

    let version = |(kind, name): &(Kind, String)| cluster.get(*kind, name).unwrap().meta.resource_version.clone();
    let versions = Vec::from_iter(workloads(&cluster).iter().map(version));
    cluster.restart();
    assert_eq!(Vec::from_iter(workloads(&cluster).iter().map(version)), versions);

    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "tags": ["tag:other"] } }));
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "tags": ["tag:other"] } }));
    cluster.apply(DnsConfig::KIND, "dns", json!({ "spec": { "nameserver": { "replicas": 2 } } }));
    cluster.apply(Kind::SERVICE, "shop/web", exposed("renamed", None));
    for (kind, name) in workloads(&cluster) {
        edit(&cluster, kind, &name, |template| template["spec"]["containers"][0]["args"] = json!(["--by-hand"]));
    }
    cluster.settle();
    assert_eq!(templates(&cluster), found);

    for (kind, name) in workloads(&cluster) {
        annotate(&cluster, kind, &name, REFRESH, Some("true"));
    }
    cluster.settle();
    let is_changed = |(now, generated): (&Value, &Value)| now != generated;
    let changed =
        Vec::from_iter(templates(&cluster).iter().zip(&generated).filter(|it| is_changed(*it)).map(|it| it.0.clone()));
    // With no image set for it, a Recorder stays on the one that it runs. The nameserver's is newer than its default.
    assert_eq!(
        Vec::from_iter(changed.iter().map(|it| &it["spec"]["containers"][0]["name"])),
        ["recorder", "nameserver"]
    );
    assert_eq!((differences(&cluster).len(), cluster.fresh_writes().len()), (1, 0));
    assert_eq!(cluster.get(SET, "pg").unwrap().meta.annotation(REFRESH), None);
}

#[test]
fn a_restart_by_kubectl_is_not_taken_back() {
    const RESTARTED: &str = "kubectl.kubernetes.io/restartedAt";
    let cluster = inherited_group("v1.94.2");
    for (time, is_taken_over) in [("before", true), ("after", false)] {
        edit(&cluster, SET, "pg", |template| template["metadata"]["annotations"][RESTARTED] = time.into());
        if is_taken_over {
            annotate(&cluster, SET, "pg", ANNOTATION, None);
        }
        cluster.settle();
        assert_eq!(template(&cluster, SET, "pg")["metadata"]["annotations"][RESTARTED], time);
    }
}

#[test]
fn a_change_that_feeds_the_template_ends_the_inheritance_but_keeps_a_newer_image() {
    let change = |cluster: &TestCluster| {
        let pod = json!({ "labels": { "team": "net" } });
        cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "statefulSet": { "pod": pod } } }));
        cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "proxyClass": "class", "replicas": 2 } }));
    };
    let older = inherited_group("v1.94.2");
    change(&older);
    older.settle();
    assert_eq!((main_image(&template(&older, SET, "pg")), differences(&older).len()), ("t:v1.102.3", 0));

    let newer = inherited_group("v1.106.5");
    change(&newer);
    assert_eq!(warnings(&newer), ["ImageKept"]);
    newer.settle();
    assert_eq!(differences(&newer), [[r#"spec.containers[tailscale].image ("t:v1.106.5" to "t:v1.102.3")"#]]);
    assert_eq!(template(&newer, SET, "pg")["spec"]["volumes"].as_array().unwrap().len(), 3);

    annotate(&newer, SET, "pg", REFRESH, Some("true"));
    newer.settle();
    assert_eq!(main_image(&template(&newer, SET, "pg")), "t:v1.106.5");
    annotate(&newer, SET, "pg", REFRESH, Some("allow-downgrade"));
    annotate(&newer, SET, "pg", "tailkeeper.dev/turn", Some("now"));
    assert_eq!(warnings(&newer), ["ImageDowngraded"]);
    newer.settle();
    assert_eq!((main_image(&template(&newer, SET, "pg")), differences(&newer).len()), ("t:v1.102.3", 0));
}

#[test]
fn an_older_image_that_the_user_names_is_applied_and_told_of() {
    let cluster = inherited_group("v1.106.5");
    let pod = json!({ "tailscaleContainer": { "image": "t:v1.100.0" } });
    cluster.apply(ProxyClass::KIND, "old", json!({ "spec": { "statefulSet": { "pod": pod } } }));
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "proxyClass": "old" } }));
    assert_eq!(warnings(&cluster), ["ImageDowngraded"]);
    cluster.settle();
    assert_eq!(main_image(&template(&cluster, SET, "pg")), "t:v1.100.0");
}

#[test]
fn a_new_default_image_restarts_nothing_and_each_setting_of_the_users_does() {
    let cluster = with_every_kind(image("v1.102.3", true));
    // Its template names the login server, which each test cluster has for itself.
    cluster.delete(Recorder::KIND, "recorder");
    cluster.settle();
    let changed_by = |settings| {
        let next = cluster.reopen(settings);
        next.drain();
        let changed = templates(&next).iter().zip(templates(&cluster)).filter(|(now, before)| *now != before).count();
        (changed, differences(&next).len())
    };
    let base = || image("v1.102.3", true);
    assert_eq!(changed_by(image("v1.106.5", true)), (0, 5));
    assert_eq!(changed_by(image("v1.102.3", false)), (0, 0));
    assert_eq!(changed_by(image("v1.106.5", false)), (5, 0));
    assert_eq!(changed_by(Settings { proxy_image: "mirror/t:v1.102.3".into(), ..base() }), (5, 0));
    assert_eq!(changed_by(Settings { firewall_mode: Some("nftables".into()), ..base() }), (4, 0));
    assert_eq!(changed_by(Settings { priority_class: Some("high".into()), ..base() }), (3, 0));
}

#[test]
fn a_found_template_that_cannot_serve_its_parent_is_replaced() {
    let cluster = with_every_kind(Settings::default());
    disown(&cluster, "v1.94.2");
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.77", "clusterIPs": ["10.96.0.77"] } }),
    );
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    let all = Value::from(templates(&cluster)).to_string();
    assert!(all.contains("10.96.0.77") && !all.contains("pg-1-config"), "{all}");
    // The group's is only resized.
    assert_eq!(differences(&cluster).len(), 6);
}

#[test]
fn what_the_official_operator_writes_on_its_return_is_inherited_in_turn() {
    let cluster = inherited_group("v1.94.2");
    edit(&cluster, SET, "pg", |template| template["spec"]["containers"][0]["image"] = "t:v1.98.0".into());
    let entry = json!({ "manager": "operator", "time": "2026-01-01T00:00:00Z" });
    cluster.apply(SET, "pg", json!({ "metadata": { "managedFields": [entry] } }));
    cluster.settle();
    edit(&cluster, SET, "pg", |template| template["spec"]["containers"][0]["image"] = "by-hand".into());
    cluster.settle();
    assert_eq!(main_image(&template(&cluster, SET, "pg")), "t:v1.98.0");
}

#[test]
fn a_recorder_follows_the_default_image_once_it_is_asked_to() {
    const FOLLOW: &str = "tailkeeper.dev/follows-default-image";
    let cluster = TestCluster::under(Settings { recorder_image: Some("t:v1.102.3".into()), ..Settings::default() });
    cluster.apply(Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } }));
    cluster.settle();
    disown(&cluster, "v1.94.2");
    for image in ["t:v1.94.2", "t:v1.102.3"] {
        // The first is the mark that format 1 left on every Recorder that it made.
        annotate(&cluster, SET, "recorder", FOLLOW, Some("true"));
        cluster.settle();
        assert_eq!(main_image(&template(&cluster, SET, "recorder")), image);
    }
}

#[test]
fn a_child_that_only_a_newer_release_knows_stays_as_long_as_its_parent() {
    let cluster = inherited_group("v1.106.5");
    let children = [(Kind::CONFIG_MAP, "pg-probes"), (Kind::SECRET, "pg-cache-0"), (Kind::SERVICE, "pg-metrics")];
    for (kind, name) in children {
        let labels = labels::children_of("proxygroup", "pg");
        cluster.apply(
            kind,
            name,
            json!({ "metadata": { "labels": labels, "managedFields": [{ "manager": "operator" }] } }),
        );
    }
    cluster.settle();
    let left = || children.map(|(kind, name)| cluster.get(kind, name).is_some());
    assert_eq!((left(), warnings(&cluster)), ([true, true, false], vec!["UnknownChild".to_owned(); 2]));
    cluster.delete(ProxyGroup::KIND, "pg");
    cluster.settle();
    assert_eq!((left(), cluster.names(ProxyGroup::KIND).len()), ([false; 3], 0));
}

#[test]
fn a_feature_that_the_image_lacks_is_refused_with_the_version_that_it_needs() {
    let cluster = TestCluster::under(Settings { shared_acme_account: true, ..image("v1.90.9", false) });
    cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": {} }));
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.9", "ports": [{ "port": 80 }] } }),
    );
    cluster.set_endpoint("shop/web", true);
    let mut site = ingress("site", None);
    site["metadata"]["annotations"]["tailscale.com/http-redirect"] = "true".into();
    cluster.apply(Kind::INGRESS, "shop/site", site);
    cluster.settle();
    assert_eq!(cluster.problem(PeerRelay::KIND, "relay"), Some(Cause::ProxyImageTooOld));
    assert_eq!(cluster.problem(Kind::INGRESS, "shop/site"), Some(Cause::ProxyImageTooOld));
    assert!(cluster.get(SET, "peerrelay-relay").is_none());
    assert_eq!(
        (cluster.problem(ProxyGroup::KIND, "pg"), warnings(&cluster)),
        (None, vec!["ProxyImageTooOld".to_owned()])
    );
    assert!(!template(&cluster, SET, "pg").to_string().contains("TS_ACME_ACCOUNT"));
}

#[test]
fn only_an_image_that_the_user_names_can_be_older_than_the_one_that_runs() {
    let other_firewall = |settings| Settings { firewall_mode: Some("nftables".into()), ..settings };
    for (found, settings, runs, is_template_kept) in [
        ("v1.94.2", image("v1.102.3", false), "t:v1.102.3", false),
        ("v1.106.5", image("v1.102.3", false), "t:v1.102.3", false),
        ("v1.94.2", image("v1.94.2", false), "t:v1.94.2", true),
        ("v1.106.5", other_firewall(image("v1.104.0", true)), "t:v1.106.5", false),
        ("v1.106.5", Settings { proxy_image: "mirror/t:v1.102.3".into(), ..image("", true) }, "t:v1.106.5", false),
        ("v1.106.5", image("v1.78.1", false), "t:v1.106.5", true),
    ] {
        let (asked, next) = (settings.proxy_image.clone(), inherited_group(found).reopen(settings));
        next.drain();
        let template = template(&next, SET, "pg");
        let outcome = (main_image(&template), template.to_string().contains("--newer"));
        assert_eq!(outcome, (runs, is_template_kept), "{found} under {asked}");
    }
}

#[test]
fn a_kept_image_keeps_its_features_and_the_init_image_of_a_class() {
    let cluster = TestCluster::under(Settings { shared_acme_account: true, ..image("v1.102.3", true) });
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    disown(&cluster, "v1.106.5");
    cluster.settle();
    let pod = json!({ "tailscaleInitContainer": { "image": "busybox" } });
    cluster.apply(ProxyClass::KIND, "init", json!({ "spec": { "statefulSet": { "pod": pod } } }));
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "proxyClass": "init" } }));
    cluster.settle();
    let template = template(&cluster, SET, "pg");
    assert_eq!(
        (main_image(&template), &template["spec"]["initContainers"][0]["image"]),
        ("t:v1.106.5", &json!("busybox"))
    );
    assert!(template.to_string().contains("TS_ACME_ACCOUNT") && warnings(&cluster).is_empty());
}

#[test]
fn an_edit_by_hand_of_a_template_that_is_not_inherited_is_undone() {
    let cluster = with_every_kind(Settings::default());
    let generated = templates(&cluster);
    for (kind, name) in workloads(&cluster) {
        edit(&cluster, kind, &name, |template| template["spec"]["containers"][0]["image"] = "by-hand".into());
    }
    cluster.settle();
    assert_eq!(templates(&cluster), generated);
}
