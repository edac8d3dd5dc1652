//! A namespace costs what it brings, and delays no other.

use std::time::Duration;

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Kind;
use tailkeeper_rules::size::MAX_INGRESS_PATHS;
use tailkeeper_rules::{RuleId, validate};

use super::cluster::{TestCluster, exposed, group, ingress};
use super::paths::{INGRESS, PLACES, Path, handlers, serving, set_paths, site};
use crate::base::{Cause, Subject};
use crate::cache::{Body, ObjectExt};
use crate::records::{DeviceRecord, Finalizer, NameEntry, NameRecord, devices, names};

fn annotated(key: &str, value: impl ToString) -> Value {
    json!({ "metadata": { "annotations": { key: value.to_string() } } })
}

/// A Service with an annotation that is made from its UID.
fn with_forged(key: &str, record: impl Fn(&str) -> Value) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(Kind::SERVICE, "noisy/s", exposed("s", Some("absent")));
    cluster.drain();
    let uid = cluster.get(Kind::SERVICE, "noisy/s").unwrap().meta.uid.clone();
    cluster.apply(Kind::SERVICE, "noisy/s", annotated(key, record(&uid)));
    cluster
}

fn entry(index: usize) -> Value {
    json!({ "name": format!("n{index}"), "tailnet": "", "group": "pg" })
}

#[test]
fn a_forged_record_of_names_gives_rise_to_a_few_passes_and_a_huge_one_is_never_read() {
    for (count, is_read) in [(200, true), (6000, false)] {
        let former = Vec::from_iter((0..count).map(entry));
        let cluster = with_forged(names::ANNOTATION, |uid| json!({ "uid": uid, "former": former }));
        let service = cluster.get(Kind::SERVICE, "noisy/s").unwrap();
        assert_eq!(NameRecord::unverified(&service).is_some(), is_read);
        let woken = cluster.drain_and_list();
        assert!(woken.len() <= 10, "{count} names woke {woken:?}");
    }
}

#[test]
fn a_forged_record_of_many_devices_counts_as_absent() {
    for (count, is_read) in [(1, true), (100, false)] {
        let all = Value::from_iter((0..count).map(|index| (format!("s-{index}"), json!({ "id": "n1", "tags": [] }))));
        let cluster = with_forged(devices::ANNOTATION, |uid| json!({ "uid": uid, "devices": all }));
        assert_eq!(DeviceRecord::unverified(&cluster.get(Kind::SERVICE, "noisy/s").unwrap()).is_some(), is_read);
    }
}

#[test]
fn a_real_record_drains_however_many_names_it_has() {
    for count in [20, 600] {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
        cluster.apply(Kind::SERVICE, "shop/s", exposed("s", Some("pg")));
        cluster.settle();
        let service = || cluster.get(Kind::SERVICE, "shop/s").unwrap();
        let record = || cluster.cache.read(|view| NameRecord::verified(view, &service()));

        let drained = record().unwrap();
        let mut long = drained.clone();
        for index in 0..count {
            long.recover(serde_json::from_value::<NameEntry>(entry(index)).unwrap());
        }
        let patch = cluster.cache.read(|view| long.patch(view, &service(), Finalizer::Keep)).unwrap();
        cluster.apply(Kind::SERVICE, "shop/s", patch);
        cluster.settle();
        assert_eq!(record(), Some(drained), "{count}");
        assert_eq!(Vec::from_iter(cluster.tailnet.state().services.into_keys()), ["svc:s"]);
    }
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("/p{index}")).collect()
}

fn to_service<'a>(paths: &'a [String], service: &'a str) -> Vec<Path<'a>> {
    paths.iter().map(|path| (path.as_str(), "Prefix", service)).collect()
}

#[test]
fn a_pass_publishes_a_few_events_however_many_paths_fail() {
    for on in PLACES {
        let cluster = serving(on, &[("/a", "Prefix", "app")]);
        let mounts = numbered(200);
        let mut paths = to_service(&mounts, "absent");
        paths.push(("/a", "Prefix", "app"));
        // The cluster in memory sends its Events to the tailnet's address. That refuses them, so each pass tries again.
        let traffic = cluster.tailnet.traffic();
        let mark = traffic.mark();
        set_paths(&cluster, &paths);
        let events = traffic.since(mark).iter().filter(|call| call.uri.ends_with("/events")).count();
        assert!((6..50).contains(&events), "{events} Events on {on:?}");
    }
}

#[test]
fn a_namespace_with_many_due_passes_delays_another_by_one() {
    let cluster = TestCluster::new();
    cluster.drain();
    for index in 0..200 {
        cluster.apply(Kind::INGRESS, &format!("noisy/i{index}"), ingress(&format!("i{index}"), Some("absent")));
    }
    cluster.apply(Kind::INGRESS, "quiet/i", ingress("quiet", Some("absent")));

    let queue = &cluster.executor.context.subscriber.queue;
    let due = std::iter::from_fn(|| queue.take_due(Duration::ZERO));
    let mut parents = due.map(|(subject, _)| subject).filter(|subject| matches!(subject, Subject::Parent(..)));
    let quiet = cluster.get(Kind::INGRESS, "quiet/i").unwrap().subject();
    assert_eq!(parents.position(|subject| subject == quiet), Some(1));
}

#[test]
fn an_ingress_past_the_limit_is_refused_keeps_what_it_has_and_still_closes() {
    let mounts = numbered(MAX_INGRESS_PATHS);
    for on in PLACES {
        let cluster = serving(on, &[("/a", "Prefix", "app"), ("/b", "Prefix", "app")]);
        if on.is_none() {
            cluster.apply(Kind::INGRESS, INGRESS, annotated("tailscale.com/funnel", true));
            assert!(site(&cluster).get("AllowFunnel").is_some());
        }
        let mut paths = to_service(&mounts, "app");
        paths.push(("/a", "Prefix", "app"));
        set_paths(&cluster, &paths);
        cluster.apply(Kind::INGRESS, INGRESS, annotated("tailscale.com/funnel", false));

        assert_eq!(handlers(&cluster), "/a=app", "{on:?}");
        assert!(site(&cluster).get("AllowFunnel").is_none());
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid), "{on:?}");

        paths.remove(0);
        set_paths(&cluster, &paths);
        assert_eq!(handlers(&cluster).split(' ').count(), MAX_INGRESS_PATHS, "{on:?}");
    }
}

#[test]
fn admission_denies_going_past_a_limit_in_one_line_and_admits_edits_of_what_is_past_it() {
    let cluster = serving(None, &[("/a", "Prefix", "app")]);
    let with_paths = |count| {
        set_paths(&cluster, &to_service(&numbered(count), "absent"));
        cluster.get(Kind::INGRESS, INGRESS).unwrap().resource().unwrap()
    };
    let [within, past, further] = [0, 1, 2].map(|excess| with_paths(MAX_INGRESS_PATHS + excess));
    for (old, new, is_denied) in [(&within, &past, true), (&further, &past, false)] {
        let findings = cluster.cache.read(|view| validate(new, Some(old), view.settings, view));
        let verdicts = Vec::from_iter(findings.iter().map(|finding| (finding.rule, finding.is_denial())));
        assert_eq!(verdicts, [(RuleId::SizeLimit, is_denied)]);
    }
}
