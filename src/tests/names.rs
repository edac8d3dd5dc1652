//! Who gets a name.

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Kind, Object};
use tailkeeper_sandbox::Fault;

use super::cluster::{TestCluster, exposed, group, ingress};
use crate::base::Cause;
use crate::cache::Body;
use crate::kinds::service::GROUP_SERVICE_FINALIZER;
use crate::records::{NameRecord, names};

fn ask(cluster: &TestCluster, service: &str, hostname: &str) {
    cluster.apply(Kind::SERVICE, service, exposed(hostname, Some("pg")));
}

fn annotate(cluster: &TestCluster, service: &str, key: &str, value: Option<&str>) {
    cluster.apply(Kind::SERVICE, service, json!({ "metadata": { "annotations": { key: value } } }));
}

fn finalize(cluster: &TestCluster, service: &str) {
    cluster.apply(Kind::SERVICE, service, json!({ "metadata": { "finalizers": [GROUP_SERVICE_FINALIZER] } }));
}

/// Each object's current name, once the operator is at rest. The tailnet must have just those.
fn holders(cluster: &TestCluster) -> String {
    cluster.settle();
    let objects = [Kind::SERVICE, Kind::INGRESS].into_iter().flat_map(|kind| cluster.all(kind));
    let held = |object: &Object| cluster.cache.read(|view| Some(NameRecord::verified(view, object)?.current?.name));
    let holders = Vec::from_iter(objects.filter_map(|object| Some((held(&object)?, object))));
    let names = std::collections::BTreeSet::from_iter(holders.iter().map(|(name, _)| name.to_string()));
    assert_eq!(names, cluster.tailnet.state().services.into_keys().collect());
    Vec::from_iter(holders.iter().map(|(name, object)| format!("{}={}", object.meta.namespace, name.as_str())))
        .join(" ")
}

fn with_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    cluster
}

#[test]
fn of_two_that_ask_at_once_the_older_wins_unless_it_cannot_or_the_other_has_the_name_already() {
    type Row = (&'static str, fn(&TestCluster), &'static str);
    let rows: [Row; 6] = [
        ("both can", |_| {}, "old=x"),
        ("they differ in case", |it| ask(it, "young/s", "X"), "old=x"),
        ("the older is invalid", |it| annotate(it, "old/s", "tailscale.com/tags", Some("no-prefix")), "young=x"),
        ("the older has no group", |it| annotate(it, "old/s", "tailscale.com/proxy-group", Some("none")), "young=x"),
        ("the younger had it under the official operator", |it| finalize(it, "young/s"), "young=x"),
        ("an Ingress asks too", |it| it.apply(Kind::INGRESS, "web/i", ingress("x", Some("pg"))), "old=x"),
    ];
    for (case, prepare, expected) in rows {
        let cluster = with_group();
        ["old/s", "young/s"].into_iter().for_each(|service| ask(&cluster, service, "x"));
        prepare(&cluster);
        assert_eq!(holders(&cluster), expected, "{case}");
    }
}

#[test]
fn a_holder_keeps_its_name_until_it_lets_go() {
    fn forge(cluster: &TestCluster) {
        ask(cluster, "thief/s", "x");
        finalize(cluster, "thief/s");
        let uid = cluster.get(Kind::SERVICE, "thief/s").unwrap().meta.uid.clone();
        let record = json!({ "uid": uid, "current": { "name": "x", "tailnet": "", "group": "pg" } });
        annotate(cluster, "thief/s", names::ANNOTATION, Some(&record.to_string()));
    }
    fn leave_for_a_blocked_proxy(cluster: &TestCluster) {
        annotate(cluster, "young/s", "tailscale.com/proxy-class", Some("missing"));
        annotate(cluster, "young/s", "tailscale.com/proxy-group", None);
    }
    type Row = (&'static str, &'static [fn(&TestCluster)], &'static str);
    let rows: [Row; 10] = [
        ("an older one asks for it", &[|it| ask(it, "old/s", "x")], "old=y young=x"),
        ("another forges a record and a finalizer", &[forge], "old=y young=x"),
        (
            "it turns invalid",
            &[|it| ask(it, "old/s", "x"), |it| annotate(it, "young/s", "tailscale.com/tags", Some("bad"))],
            "old=y young=x",
        ),
        ("it is deleted", &[|it| it.delete(Kind::SERVICE, "young/s")], "old=y"),
        (
            "it is deleted while another waits",
            &[|it| ask(it, "old/s", "x"), |it| it.delete(Kind::SERVICE, "young/s")],
            "old=x",
        ),
        ("it is renamed", &[|it| ask(it, "young/s", "z")], "old=y young=z"),
        ("it asks for a name that is taken", &[|it| ask(it, "young/s", "y")], "old=y young=x"),
        ("the two swap", &[|it| ask(it, "young/s", "y"), |it| ask(it, "old/s", "x")], "old=x young=y"),
        (
            "it gets a proxy of its own",
            &[|it| annotate(it, "young/s", "tailscale.com/proxy-group", None), TestCluster::settle],
            "old=y",
        ),
        ("that proxy is blocked", &[leave_for_a_blocked_proxy], "old=y young=x"),
    ];
    for (case, changes, expected) in rows {
        let cluster = with_group();
        ask(&cluster, "old/s", "y");
        ask(&cluster, "young/s", "x");
        assert_eq!(holders(&cluster), "old=y young=x");
        for change in changes {
            change(&cluster);
            cluster.drain();
        }
        assert_eq!(holders(&cluster), expected, "{case}");
    }
}

#[test]
fn a_name_that_a_person_made_is_refused_and_the_refusal_outlasts_a_restart() {
    let cluster = with_group();
    let theirs = json!({ "name": "svc:x" });
    cluster.tailnet.edit(|tailnet| tailnet.services.insert("svc:x".into(), theirs.clone()));
    ask(&cluster, "shop/s", "x");
    cluster.drain();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s"), Some(Cause::TailscaleServiceTaken));
    cluster.cache.engine.forget_all_facts();
    assert_eq!(cluster.fresh_writes(), [""; 0]);
    cluster.delete(Kind::SERVICE, "shop/s");
    cluster.drain();
    assert_eq!((cluster.tailnet.service("svc:x"), cluster.names(Kind::SERVICE).len()), (Some(theirs), 0));
}

#[test]
fn a_refusal_does_not_follow_a_standalone_service_to_its_next_name() {
    let cluster = with_group();
    cluster.tailnet.edit(|tailnet| tailnet.services.insert("svc:x".into(), json!({ "name": "svc:x" })));
    cluster.apply(Kind::SERVICE, "shop/s", exposed("own", None));
    cluster.settle();
    ask(&cluster, "shop/s", "x");
    cluster.drain();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s"), Some(Cause::TailscaleServiceTaken));
    let _outage = cluster.tailnet.traffic().inject(|call| call.uri.ends_with('y').then_some(Fault::Status(400)));
    ask(&cluster, "shop/s", "y");
    cluster.drain();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s"), Some(Cause::TailscaleApiFailed));
}

#[test]
fn a_standalone_proxy_stays_where_the_control_server_has_no_services() {
    let cluster = with_group();
    cluster.apply(Kind::SERVICE, "shop/s", exposed("own", None));
    cluster.settle();
    let workloads = cluster.names(Kind::STATEFUL_SET);
    let _absent = cluster.tailnet.traffic().inject(|call| (call.resource == "services").then_some(Fault::Status(404)));
    ask(&cluster, "shop/s", "x");
    cluster.settle();
    assert_eq!(cluster.names(Kind::STATEFUL_SET), workloads);
    let service = cluster.get(Kind::SERVICE, "shop/s").unwrap();
    let problem = cluster.cache.read(|view| crate::kinds::ALL.report(view, &service).summary.problem).unwrap();
    assert!(problem.to_string().contains("remove the annotation tailscale.com/proxy-group"), "{problem}");
}

fn message(cluster: &TestCluster, service: &str) -> String {
    let service = cluster.get(Kind::SERVICE, service).unwrap();
    let problem = cluster.cache.read(|view| crate::kinds::ALL.report(view, &service).summary.problem);
    problem.map(|problem| problem.to_string()).unwrap_or_default()
}

/// Creates a Service that asks for `x` and has an endpoint.
fn create_at(cluster: &TestCluster, second: i64, service: &str, on: Option<&str>) {
    cluster.set_endpoint(service, true);
    cluster.create_next_at(second);
    cluster.apply(Kind::SERVICE, service, exposed("x", on));
}

/// The Pods of the in-memory cluster log in by the order of their names, so `a` would win a race.
#[test]
fn the_older_gets_the_name_and_the_others_learn_who_has_it_only_within_their_namespace() {
    for on in [None, Some("pg")] {
        let cluster = with_group();
        create_at(&cluster, 1000, "shop/winner", on);
        create_at(&cluster, 1001, "shop/a", on);
        create_at(&cluster, 1002, "shop/b", on);
        create_at(&cluster, 1003, "other/a", on);
        cluster.settle();

        assert_eq!(message(&cluster, "shop/winner"), "", "{on:?}");
        for neighbour in ["shop/a", "shop/b"] {
            let told = message(&cluster, neighbour);
            assert!(told.contains(r#"Service "winner""#), "{neighbour} on {on:?}: {told}");
        }
        let told = message(&cluster, "other/a");
        assert!(told.contains("another namespace") && !told.contains("winner") && !told.contains("shop"), "{told}");
        assert_eq!(cluster.fresh_writes(), [""; 0]);
    }
}

#[test]
fn the_rules_and_the_reconciler_settle_a_tie_alike() {
    for on in [None, Some("pg")] {
        let cluster = with_group();
        let (first, second) = ("blog/z", "shop/a");
        create_at(&cluster, 1000, second, on);
        create_at(&cluster, 1000, first, on);
        let is_told_to_choose_another = |service| {
            let service = cluster.get(Kind::SERVICE, service).unwrap();
            let findings = cluster.cache.read(|view| crate::policy::findings(view, &service));
            findings.iter().any(|finding| finding.fix.starts_with("choose another hostname"))
        };
        assert_eq!([first, second].map(is_told_to_choose_another), [false, true], "{on:?}");

        cluster.settle();
        assert_eq!([first, second].map(|service| message(&cluster, service).is_empty()), [true, false], "{on:?}");
    }
}

#[test]
fn a_proxy_that_is_starting_keeps_its_hostname_from_one_that_would_have_come_first() {
    let cluster = TestCluster::new();
    create_at(&cluster, 1000, "shop/z", None);
    cluster.drain();
    create_at(&cluster, 1000, "shop/a", None);
    cluster.drain();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/a"), Some(Cause::WaitingForLogin));
    assert!(message(&cluster, "shop/a").contains(r#"Service "z""#));

    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/z"), None);
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/a"), Some(Cause::HostnameTaken));
}

#[test]
fn an_older_object_that_cannot_start_holds_up_no_proxy_and_takes_no_name_back() {
    for (key, value) in
        [("tailscale.com/tags", "bad"), ("tailscale.com/proxy-class", "missing"), ("tailkeeper.dev/suspend", "true")]
    {
        let cluster = TestCluster::new();
        create_at(&cluster, 1000, "shop/old", None);
        annotate(&cluster, "shop/old", key, Some(value));
        create_at(&cluster, 1001, "shop/young", None);
        cluster.settle();
        assert_eq!(cluster.problem(Kind::SERVICE, "shop/young"), None, "{key}");

        annotate(&cluster, "shop/old", key, None);
        cluster.settle();
        assert_eq!(cluster.problem(Kind::SERVICE, "shop/young"), None, "{key}");
        assert_eq!(cluster.problem(Kind::SERVICE, "shop/old"), Some(Cause::HostnameTaken), "{key}");
    }
}

#[test]
fn an_older_object_whose_pod_fails_holds_up_no_proxy() {
    let cluster = TestCluster::new();
    create_at(&cluster, 1000, "shop/old", None);
    create_at(&cluster, 1001, "shop/young", None);
    cluster.drain();
    let [workload] = &cluster.all(Kind::STATEFUL_SET)[..] else { panic!("only the older has a proxy") };

    let labels = workload.json()["spec"]["template"]["metadata"]["labels"].take();
    let unschedulable = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" });
    let pod =
        json!({ "metadata": { "labels": labels }, "status": { "phase": "Pending", "conditions": [unschedulable] } });
    cluster.apply(Kind::POD, &format!("{}-0", workload.meta.name), pod);
    cluster.drain();
    assert_eq!(cluster.names(Kind::STATEFUL_SET).len(), 2);
}
