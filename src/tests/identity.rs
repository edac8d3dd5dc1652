//! What becomes of devices and names when records are lost, and when an object is retained, suspended or restored.

use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_api::annotations::{DELETION_POLICY, SUSPEND};
use tailkeeper_api::{Connector, ProxyGroup};
use tailkeeper_engine::{Kind, Name};

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::base::{Cause, ServiceName, TailnetName};
use crate::cache::{Body, ObjectExt};
use crate::records::{devices, names};
use crate::tailscale_service;

/// Each device's name, and each Tailscale Service's.
fn on_tailnet(cluster: &TestCluster) -> String {
    cluster.settle();
    let state = cluster.tailnet.state();
    let mut names = Vec::from_iter(state.devices.values().map(|it| it.name.split('.').next().unwrap().to_owned()));
    names.sort();
    [names, state.services.into_keys().collect()].concat().join(" ")
}

fn identities(cluster: &TestCluster) -> Vec<String> {
    cluster.settle();
    let state = cluster.tailnet.state();
    state.devices.into_keys().chain(state.services.values().map(|it| it["addrs"].to_string())).collect()
}

fn annotate(cluster: &TestCluster, kind: Kind, name: &str, key: &str, value: Option<&str>) {
    cluster.apply(kind, name, json!({ "metadata": { "annotations": { key: value } } }));
}

/// What `kubectl replace` does to ours.
fn strip(cluster: &TestCluster, kind: Kind, name: &str) {
    let annotations = json!({ devices::ANNOTATION: null, names::ANNOTATION: null });
    cluster.apply(kind, name, json!({ "metadata": { "finalizers": null, "annotations": annotations } }));
}

fn with_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    cluster
}

#[test]
fn an_object_that_loses_its_records_and_finalizer_leaks_nothing() {
    type Row = (&'static str, fn(&TestCluster, Option<&str>), [&'static str; 2]);
    let rows: [Row; 4] = [
        ("it stays", |_, _| {}, ["pg-0 x", "pg-0 svc:x"]),
        ("it is renamed", |it, group| it.apply(Kind::SERVICE, "shop/s", exposed("y", group)), ["pg-0 x", "pg-0 svc:y"]),
        (
            "it is no longer ours",
            |it, _| it.apply(Kind::SERVICE, "shop/s", json!({ "metadata": { "annotations": null } })),
            ["pg-0"; 2],
        ),
        ("it is deleted", |it, _| it.delete(Kind::SERVICE, "shop/s"), ["pg-0"; 2]),
    ];
    for (case, change, expected) in rows {
        for (group, expected) in [None, Some("pg")].into_iter().zip(expected) {
            let cluster = with_group();
            cluster.apply(Kind::SERVICE, "shop/s", exposed("x", group));
            cluster.settle();
            strip(&cluster, Kind::SERVICE, "shop/s");
            change(&cluster, group);
            assert_eq!(on_tailnet(&cluster), expected, "{case}");
            assert_eq!(cluster.names(Kind::CONFIG_MAP).len(), 2 + usize::from(expected.contains("svc:")), "{case}");
            assert_eq!(cluster.names(Kind::SECRET).len(), 3 + usize::from(expected.ends_with(" x")), "{case}");
        }
    }
}

#[test]
fn an_edit_of_tags_that_drops_the_record_is_applied() {
    let cluster = with_group();
    strip(&cluster, ProxyGroup::KIND, "pg");
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "tags": ["tag:new"] } }));
    cluster.settle();
    assert_eq!(cluster.tailnet.device("pg-0").unwrap().tags, ["tag:new"]);
}

#[test]
fn no_loss_and_no_old_record_gives_a_name_to_an_older_object_that_waits() {
    type Loss = fn(&TestCluster, &str);
    let losses: [(&str, Loss); 5] = [
        ("the seal", |it, _| it.delete(Kind::SECRET, "tailkeeper-seal")),
        ("the owner ID", |it, _| it.delete(Kind::CONFIG_MAP, "tailkeeper-owner")),
        ("the record and finalizer", |it, _| strip(it, Kind::SERVICE, "young/s")),
        ("a replay", |it, record| annotate(it, Kind::SERVICE, "old/s", names::ANNOTATION, Some(record))),
        ("the seal and every registration", |it, _| {
            it.names(Kind::CONFIG_MAP)
                .iter()
                .filter(|it| it.contains("-name-"))
                .for_each(|name| it.delete(Kind::CONFIG_MAP, name));
            it.delete(Kind::SECRET, "tailkeeper-seal");
            it.apply(Kind::SECRET, "tailkeeper-seal", json!({}));
            let made = Timestamp::now() - it.cache.settings.restore_wait;
            it.apply(Kind::SECRET, "tailkeeper-seal", json!({ "metadata": { "creationTimestamp": made } }));
        }),
    ];
    for (case, loss) in losses {
        let cluster = with_group();
        let ask = |service, name| (cluster.apply(Kind::SERVICE, service, exposed(name, Some("pg"))), cluster.settle());
        let record = |service| {
            cluster.get(Kind::SERVICE, service).unwrap().meta.annotation(names::ANNOTATION).unwrap().to_owned()
        };
        ask("old/s", "x");
        let former = record("old/s");
        [("old/s", "y"), ("young/s", "x"), ("old/s", "x")]
            .into_iter()
            .for_each(|(service, name)| _ = ask(service, name));
        let before = identities(&cluster);
        loss(&cluster, &former);
        // Whoever puts an old record back gives up the name that it has now.
        assert_eq!(identities(&cluster), before[..before.len() - usize::from(case == "a replay")], "{case}");
        let holder = cluster.cache.read(|view| {
            tailscale_service::registry::choose_owner(view, &ServiceName::new("x"), &TailnetName::OWN).unwrap().0.name()
        });
        assert_eq!(holder, Name::new("young", "s"), "{case}");
    }
}

#[test]
fn a_retained_device_goes_back_to_its_namespace_and_hostname_only() {
    type Row = (&'static str, Kind, Value, &'static str, bool);
    let rows: [Row; 5] = [
        ("shop/s", Kind::SERVICE, exposed("x", None), "x", true),
        ("shop/renamed", Kind::SERVICE, exposed("X", None), "x", true),
        ("shop/site", Kind::INGRESS, ingress("x", None), "x", true),
        ("shop/s", Kind::SERVICE, exposed("y", None), "x y", false),
        ("other/s", Kind::SERVICE, exposed("x", None), "x x-1", false),
    ];
    for (name, kind, fields, expected, is_taken) in rows {
        let cluster = TestCluster::new();
        cluster.apply(
            Kind::SERVICE,
            "shop/web",
            json!({ "spec": { "clusterIP": "10.96.0.8", "ports": [{ "port": 80 }] } }),
        );
        cluster.apply(Kind::SERVICE, "shop/s", exposed("x", None));
        annotate(&cluster, Kind::SERVICE, "shop/s", DELETION_POLICY, Some("Retain"));
        annotate(&cluster, Kind::SERVICE, "shop/s", "tailscale.com/tags", Some("tag:former"));
        let before = identities(&cluster);
        cluster.delete(Kind::SERVICE, "shop/s");
        assert_eq!((identities(&cluster), cluster.names(Kind::POD).len()), (before.clone(), 0));
        cluster.apply(kind, name, fields);
        assert_eq!((on_tailnet(&cluster).as_str(), identities(&cluster) == before), (expected, is_taken), "{name}");
        assert_eq!(cluster.tailnet.state().devices[&before[0]].tags == ["tag:k8s"], is_taken, "{name}");
        cluster.delete(kind, name);
        assert_eq!(on_tailnet(&cluster), if is_taken { "" } else { "x" }, "{name}");
    }
}

#[test]
fn a_group_is_retained_even_without_its_finalizer_and_a_numbered_heir_starts_over() {
    let cluster = TestCluster::new();
    let parents = [(ProxyGroup::KIND, "pg", group("egress", 2)), (Kind::SERVICE, "shop/old", exposed("x", None))];
    for (kind, name, fields) in &parents {
        cluster.apply(*kind, name, fields.clone());
        annotate(&cluster, *kind, name, DELETION_POLICY, Some("Retain"));
    }
    let before = identities(&cluster);
    cluster.apply(Kind::SERVICE, "shop/new", exposed("x", None));
    assert_eq!(on_tailnet(&cluster), "pg-0 pg-1 x x-1");
    strip(&cluster, ProxyGroup::KIND, "pg");
    parents.iter().for_each(|(kind, name, _)| cluster.delete(*kind, name));
    assert_eq!((identities(&cluster), cluster.names(Kind::POD).len()), (before.clone(), 1));
    cluster.apply(ProxyGroup::KIND, "next", json!({ "spec": { "type": "egress", "hostnamePrefix": "pg" } }));
    assert_eq!((identities(&cluster), cluster.names(Kind::POD).len()), (before, 3));
    assert!(cluster.names(Kind::SECRET).iter().all(|name| !name.contains("retained")));
}

#[test]
fn a_retained_name_waits_for_its_own_namespace_while_an_older_object_asks() {
    for loses_finalizer in [false, true] {
        let cluster = with_group();
        cluster.apply(Kind::SERVICE, "other/s", exposed("y", Some("pg")));
        cluster.apply(Kind::SERVICE, "shop/s", exposed("x", Some("pg")));
        annotate(&cluster, Kind::SERVICE, "shop/s", DELETION_POLICY, Some("Retain"));
        let before = identities(&cluster);
        cluster.apply(Kind::SERVICE, "other/s", exposed("x", Some("pg")));
        loses_finalizer.then(|| strip(&cluster, Kind::SERVICE, "shop/s"));
        cluster.delete(Kind::SERVICE, "shop/s");
        assert_eq!(
            (identities(&cluster), cluster.problem(Kind::SERVICE, "other/s")),
            (before.clone(), Some(Cause::Invalid))
        );
        assert!(cluster.get(Kind::SERVICE, "shop/s").is_none());
        cluster.apply(Kind::SERVICE, "shop/next", exposed("x", Some("pg")));
        assert_eq!(identities(&cluster), before);
        assert_eq!(cluster.get(Kind::SERVICE, "shop/next").unwrap().held_names().count(), 1);
    }
}

#[test]
fn only_a_name_that_our_own_device_frees_is_taken() {
    for (is_ours, expected) in [(true, "x x-2"), (false, "x-1 x-2")] {
        let cluster = TestCluster::new();
        let stranger = (!is_ours).then(|| cluster.tailnet.add_device("x"));
        for service in ["a/s", "b/s", "c/s"].into_iter().skip(usize::from(!is_ours)) {
            cluster.apply(Kind::SERVICE, service, exposed("x", None));
            cluster.settle();
        }
        stranger.inspect(|device| assert!(cluster.tailnet.delete_device(&device.id)));
        cluster.delete(Kind::SERVICE, "a/s");
        cluster.restart();
        assert_eq!(on_tailnet(&cluster), expected);
    }
}

#[test]
fn nothing_is_written_for_a_suspended_object_until_it_is_resumed() {
    let objects = [
        (Connector::KIND, "c", json!({ "spec": { "exitNode": true } }), json!({ "spec": { "hostname": "y" } })),
        (Kind::SERVICE, "shop/s", exposed("x", None), exposed("y", None)),
        (Kind::SERVICE, "shop/s", exposed("x", Some("pg")), exposed("y", Some("pg"))),
        (Kind::SERVICE, "shop/s", egress("x.tail1.ts.net", Some("out")), egress("y.tail1.ts.net", Some("out"))),
    ];
    for (kind, name, fields, edit) in objects {
        let cluster = with_group();
        cluster.apply(ProxyGroup::KIND, "out", group("egress", 1));
        let at_first = identities(&cluster);
        cluster.apply(kind, name, fields);
        cluster.settle();
        annotate(&cluster, kind, name, SUSPEND, Some("true"));
        let others =
            || Vec::from_iter(cluster.versions().into_iter().filter(|it| !it.starts_with(&format!("{kind} {name} "))));
        let before = (identities(&cluster), others());
        cluster.apply(kind, name, edit);
        assert_eq!(
            ((identities(&cluster), others()), cluster.problem(kind, name)),
            (before.clone(), Some(Cause::Suspended))
        );
        cluster.delete(kind, name);
        assert_eq!(((identities(&cluster), others()), cluster.problem(kind, name)), (before, Some(Cause::Suspended)));
        annotate(&cluster, kind, name, SUSPEND, None);
        assert_eq!((identities(&cluster), cluster.get(kind, name).is_none()), (at_first, true));
    }
}

#[test]
fn a_copy_waits_for_its_secrets_only_under_the_same_name_and_only_for_a_while() {
    let record = with_group()
        .get(ProxyGroup::KIND, "pg")
        .unwrap()
        .meta
        .annotation(devices::ANNOTATION)
        .unwrap()
        .replace("uid-", "old-");
    for (name, age, expected) in [("pg", 0, ""), ("pg", 121, "pg-0"), ("copy", 0, "copy-0")] {
        let cluster = TestCluster::new();
        let created = Timestamp::now() - std::time::Duration::from_secs(age);
        cluster.apply(ProxyGroup::KIND, name, group("ingress", 1));
        cluster.apply(
            ProxyGroup::KIND,
            name,
            json!({ "metadata": { "creationTimestamp": created, "annotations": { devices::ANNOTATION: record } } }),
        );
        assert_eq!(on_tailnet(&cluster), expected);
        assert_eq!(cluster.problem(ProxyGroup::KIND, name), expected.is_empty().then_some(Cause::AwaitingRestore));
    }
}

#[test]
fn a_request_for_a_key_costs_no_device_that_is_valid() {
    for (is_online, keeps_pod) in [(true, true), (false, false)] {
        let cluster = with_group();
        let before = identities(&cluster);
        cluster.tailnet.edit(|tailnet| tailnet.devices.values_mut().for_each(|device| device.online = is_online));
        cluster.write_files("pg-0", &[("reissue_authkey", "")]);
        cluster.drain();
        assert_eq!(cluster.get(Kind::POD, "pg-0").is_some(), keeps_pod);
        assert_eq!((identities(&cluster), cluster.tailnet.state().keys.len()), (before, 1));
    }
}

#[test]
fn a_request_for_a_key_stays_while_only_the_tailnet_says_that_the_device_is_online() {
    let cluster = with_group();
    let not_ready = json!({ "name": "tailscale", "ready": false, "state": { "running": {} } });
    cluster.apply(Kind::POD, "pg-0", json!({ "status": { "containerStatuses": [not_ready] } }));
    let (mark, device) = (cluster.tailnet.traffic().mark(), cluster.tailnet.device("pg-0").unwrap().id);
    cluster.write_files("pg-0", &[("reissue_authkey", "")]);

    let reads = || cluster.tailnet.traffic().since(mark).iter().filter(|call| call.name == device).count();
    cluster.drain();
    let first_check = reads();
    while reads() == first_check {
        cluster.step_when_due();
    }
    assert!(cluster.get(Kind::SECRET, "pg-0").unwrap().json()["data"].get("reissue_authkey").is_some());
    assert!(cluster.get(Kind::POD, "pg-0").is_some(), "it may be an inherited Pod that works");
}

#[test]
fn a_suspended_object_with_a_forged_finalizer_holds_up_nobody() {
    let cluster = with_group();
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", Some("pg")));
    cluster.settle();
    let mut forged = exposed("x", Some("pg"));
    forged["metadata"]["finalizers"] = json!(cluster.get(Kind::SERVICE, "shop/s").unwrap().meta.finalizers);
    forged["metadata"]["annotations"][SUSPEND] = json!("true");
    cluster.apply(Kind::SERVICE, "other/s", forged);
    cluster.delete(Kind::SERVICE, "shop/s");
    assert_eq!((on_tailnet(&cluster).as_str(), cluster.get(Kind::SERVICE, "shop/s").is_none()), ("pg-0", true));
}

#[test]
fn a_copy_of_a_state_secret_changes_neither_a_deletion_nor_a_retention() {
    for (policy, expected) in [("Delete", ""), ("Retain", "pg-0")] {
        let cluster = with_group();
        annotate(&cluster, ProxyGroup::KIND, "pg", DELETION_POLICY, Some(policy));
        cluster.settle();
        let state = cluster.get(Kind::SECRET, "pg-0").unwrap().json();
        let metadata =
            json!({ "labels": state["metadata"]["labels"], "annotations": state["metadata"]["annotations"] });
        cluster.apply(Kind::SECRET, "pg-0-copy", json!({ "metadata": metadata, "data": state["data"] }));
        cluster.delete(ProxyGroup::KIND, "pg");
        assert_eq!(on_tailnet(&cluster), expected);
        assert_eq!(cluster.names(Kind::SECRET).iter().any(|name| name.contains("retained")), policy == "Retain");
    }
}

#[test]
fn a_numbered_device_does_not_take_the_name_of_one_that_is_being_replaced_or_moves_to_a_group() {
    type Row = (fn(&TestCluster), &'static str);
    let rows: [Row; 2] = [
        (|it| it.expire(it.names(Kind::POD).iter().find(|pod| pod.contains("first")).unwrap()), "pg-0 x x-1"),
        (|it| it.apply(Kind::SERVICE, "a/first", exposed("x", Some("pg"))), "pg-0 x-1 svc:x"),
    ];
    for (change, expected) in rows {
        let cluster = with_group();
        for service in ["a/first", "b/second"] {
            cluster.apply(Kind::SERVICE, service, exposed("x", None));
            cluster.settle();
        }
        let second = cluster.tailnet.state().devices.into_values().find(|it| it.name.starts_with("x-1.")).unwrap();
        change(&cluster);
        assert_eq!(on_tailnet(&cluster), expected);
        assert_eq!(cluster.tailnet.state().devices[&second.id].name, second.name);
    }
}

#[test]
fn devices_stay_on_their_tailnet_when_an_edit_of_it_drops_the_record() {
    let cluster = with_group();
    strip(&cluster, ProxyGroup::KIND, "pg");
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "tailnet": "other" } }));
    cluster.settle();
    assert_eq!(devices::tailnet_of(&cluster.get(ProxyGroup::KIND, "pg").unwrap()), TailnetName::OWN);
    cluster.delete(ProxyGroup::KIND, "pg");
    assert_eq!(on_tailnet(&cluster), "");
}
