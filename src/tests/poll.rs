//! What the polls of a tailnet make of its devices, routes, targets, Services and credentials.

use serde_json::json;
use tailkeeper_api::{Connector, ProxyGroup, Tailnet};
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::{Call, Device, Fault, Scope, TailnetState};

use super::cluster::{TestCluster, egress, exposed, group};
use crate::base::{Cause, TailnetName};
use crate::cache::Body;
use crate::records::stored;

const RECORD: &str = "tailkeeper-faults";

fn with_connectors(names: &[&str]) -> TestCluster {
    let cluster = TestCluster::polling();
    for name in names {
        cluster.apply(Connector::KIND, name, json!({ "spec": { "exitNode": true, "hostname": name } }));
    }
    cluster.settle();
    cluster
}

fn with_group(type_: &str, replicas: u32) -> TestCluster {
    let cluster = TestCluster::polling();
    cluster.apply(ProxyGroup::KIND, "pg", group(type_, replicas));
    cluster.settle();
    cluster
}

fn device<'a>(tailnet: &'a mut TailnetState, hostname: &str) -> &'a mut Device {
    tailnet.devices.values_mut().find(|device| device.hostname == hostname).unwrap()
}

fn delete_device(cluster: &TestCluster, hostname: &str) {
    cluster.tailnet.edit(|tailnet| tailnet.devices.retain(|_, device| device.hostname != hostname));
}

fn unapprove(tailnet: &mut TailnetState, routes: &[&str]) {
    device(tailnet, "c").advertised_routes = routes.iter().map(|it| it.to_string()).collect();
    tailnet.unapproved = routes.iter().map(|it| it.to_string()).collect();
}

fn pod_uids(cluster: &TestCluster) -> Vec<String> {
    cluster.all(Kind::POD).iter().map(|pod| pod.meta.uid.clone()).collect()
}

/// Asserts that the second poll, and not the first, brings this verdict.
#[track_caller]
fn turns_to(cluster: &TestCluster, kind: Kind, name: &str, expected: Option<Cause>) {
    let before = cluster.problem(kind, name);
    assert_ne!(before, expected);
    cluster.poll();
    assert_eq!(cluster.problem(kind, name), before, "after one reading");
    cluster.poll();
    assert_eq!(cluster.problem(kind, name), expected);
}

#[test]
fn each_fault_of_a_device_comes_and_goes_with_two_readings_and_outlasts_a_restart() {
    type Edit = fn(&mut TailnetState);
    let cases: [(Cause, Edit); 7] = [
        (Cause::DeviceOffline, |it| device(it, "c").online = false),
        (Cause::DeviceExpired, |it| device(it, "c").expired = true),
        (Cause::DeviceNotApproved, |it| device(it, "c").authorized = false),
        (Cause::DeviceLockedOut, |it| device(it, "c").locked_out = true),
        (Cause::RouteNotApproved, |it| unapprove(it, &["10.0.0.0/8"])),
        (Cause::ExitNodeNotApproved, |it| unapprove(it, &["0.0.0.0/0", "::/0"])),
        (Cause::CredentialsRefused, |it| it.refuse_credentials = true),
    ];
    let cluster = with_connectors(&["c"]);
    let (sound, pods) = (cluster.tailnet.state(), pod_uids(&cluster));
    for (cause, edit) in cases {
        cluster.tailnet.edit(edit);
        turns_to(&cluster, Connector::KIND, "c", Some(cause));
        let connector = cluster.get(Connector::KIND, "c").unwrap();
        assert!(stored::condition(&connector, "ConnectorReady").unwrap().is_true(), "with {cause}");

        let versions = cluster.versions();
        cluster.restart();
        (0..2).for_each(|_| cluster.poll());
        assert_eq!(cluster.versions(), versions, "with {cause}");

        cluster.tailnet.edit(|tailnet| *tailnet = sound.clone());
        turns_to(&cluster, Connector::KIND, "c", None);
    }
    assert_eq!((cluster.get(Kind::CONFIG_MAP, RECORD).is_none(), pod_uids(&cluster)), (true, pods));
}

#[test]
fn readings_that_disagree_or_fail_change_nothing() {
    let cluster = with_connectors(&["c"]);
    let set_online = |is_online| cluster.tailnet.edit(|tailnet| device(tailnet, "c").online = is_online);
    let stays_as_it_is = |is_online: bool| {
        let versions = cluster.versions();
        for reading in [!is_online, is_online, !is_online, is_online] {
            set_online(reading);
            cluster.poll();
        }
        for code in [403, 404, 500, 200] {
            let _failing = cluster.tailnet.traffic().inject(move |_| Some(Fault::Status(code)));
            (0..2).for_each(|_| cluster.poll());
        }
        assert_eq!(cluster.versions(), versions);
    };
    stays_as_it_is(true);
    set_online(false);
    turns_to(&cluster, Connector::KIND, "c", Some(Cause::DeviceOffline));
    stays_as_it_is(false);
}

#[test]
fn the_tailnets_word_on_a_device_comes_before_the_crash_that_it_causes() {
    let cluster = with_connectors(&["c"]);
    let crashed = json!({ "name": "tailscale", "state": { "waiting": { "reason": "CrashLoopBackOff" } } });
    cluster.apply(Kind::POD, &cluster.names(Kind::POD)[0], json!({ "status": { "containerStatuses": [crashed] } }));
    cluster.tailnet.edit(|tailnet| device(tailnet, "c").online = false);
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Connector::KIND, "c"), Some(Cause::CrashLoop));
    cluster.tailnet.edit(|tailnet| device(tailnet, "c").authorized = false);
    turns_to(&cluster, Connector::KIND, "c", Some(Cause::DeviceNotApproved));
}

#[test]
fn pods_whose_devices_are_gone_restart_one_at_a_time_and_get_new_ones() {
    let cluster = with_connectors(&["a", "b", "c"]);
    ["a", "b"].iter().for_each(|name| delete_device(&cluster, name));
    turns_to(&cluster, Connector::KIND, "a", Some(Cause::DeviceGone));
    let all = cluster.names(Kind::SECRET);
    for _ in 0..2 {
        let pods = cluster.names(Kind::POD);
        assert_eq!(pods.len(), 2, "one Pod is being replaced");
        cluster.settle();
        let restarted = cluster.names(Kind::POD).into_iter().find(|pod| !pods.contains(pod)).unwrap();
        cluster.apply(Kind::POD, &restarted, json!({ "metadata": { "creationTimestamp": jiff::Timestamp::now() } }));
        cluster.poll();
        assert_eq!(cluster.names(Kind::POD).len(), 3, "the next waits for {restarted}");
        cluster.write_files(&restarted, &[("reissue_authkey", "")]);
        cluster.settle();
        cluster.poll();
    }
    assert_eq!(["a", "b", "c"].map(|name| cluster.problem(Connector::KIND, name)), [None; 3]);
    assert_eq!((cluster.tailnet.state().devices.len(), cluster.names(Kind::SECRET)), (3, all));
}

#[test]
fn another_tailnets_list_deletes_nothing_and_costs_one_restart_at_most() {
    for (stranger, cause, restarts) in [(Some("x.tail2.ts.net"), Cause::WrongTailnet, 0), (None, Cause::DeviceGone, 1)]
    {
        let cluster = with_connectors(&["a", "b", "c"]);
        let (pods, secrets, mark) = (pod_uids(&cluster), cluster.names(Kind::SECRET), cluster.tailnet.traffic().mark());
        cluster.tailnet.edit(|tailnet| {
            tailnet.devices.clear();
            if let Some(name) = stranger {
                tailnet.add_device("x", &[]);
                device(tailnet, "x").name = name.into();
            }
        });
        for round in 0..6 {
            cluster.poll();
            cluster.settle();
            // However long ago the restart was.
            for pod in cluster.names(Kind::POD) {
                cluster.apply(Kind::POD, &pod, json!({ "metadata": { "creationTimestamp": "2020-01-01T00:00:00Z" } }));
            }
            if round == 3 {
                cluster.restart();
            }
        }
        assert_eq!(cluster.problem(Connector::KIND, "b"), Some(cause));
        assert_eq!(pod_uids(&cluster).iter().filter(|uid| !pods.contains(uid)).count(), restarts);
        assert_eq!(cluster.names(Kind::SECRET), secrets);
        assert!(cluster.tailnet.traffic().changes_since(mark).iter().all(|call| call.uri.ends_with("/events")));
    }
}

#[test]
fn a_member_is_unreachable_only_once_every_replica_is() {
    let cluster = with_group("ingress", 2);
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", Some("pg")));
    cluster.set_endpoint("shop/s", true);
    cluster.settle();
    cluster.tailnet.edit(|tailnet| device(tailnet, "pg-0").online = false);
    turns_to(&cluster, ProxyGroup::KIND, "pg", Some(Cause::DeviceOffline));
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s"), None);
    cluster.tailnet.edit(|tailnet| device(tailnet, "pg-1").locked_out = true);
    turns_to(&cluster, Kind::SERVICE, "shop/s", Some(Cause::ProxyGroupFailing));
    let group = cluster.get(ProxyGroup::KIND, "pg").unwrap();
    assert!(
        ["ProxyGroupAvailable", "ProxyGroupReady"].iter().all(|it| stored::condition(&group, it).unwrap().is_true())
    );
}

/// A group that advertises this many names, `svc:x0` first.
fn with_names(count: usize) -> TestCluster {
    let cluster = with_group("ingress", 1);
    for i in 0..count {
        cluster.apply(Kind::SERVICE, &format!("shop/s{i}"), exposed(&format!("x{i}"), Some("pg")));
        cluster.set_endpoint(&format!("shop/s{i}"), true);
    }
    cluster.settle();
    cluster
        .tailnet
        .edit(|it| device(it, "pg-0").advertised_services = (0..count).map(|i| format!("svc:x{i}")).collect());
    cluster
}

#[test]
fn a_tailscale_service_that_is_not_approved_says_so_among_many() {
    let cluster = with_names(5);
    cluster.tailnet.edit(|tailnet| tailnet.unapproved.insert("svc:x3".into()));
    turns_to(&cluster, Kind::SERVICE, "shop/s3", Some(Cause::TailscaleServiceNotApproved));
    cluster.tailnet.edit(|tailnet| tailnet.unapproved = ["svc:x4".into()].into());
    turns_to(&cluster, Kind::SERVICE, "shop/s3", None);
    // An approval that is taken back is found when the name has its turn.
    (0..5).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s4"), Some(Cause::TailscaleServiceNotApproved));
}

#[test]
fn a_tailscale_service_that_is_deleted_or_edited_is_put_right_or_else_reported() {
    let cluster = with_names(1);
    cluster.tailnet.edit(|tailnet| tailnet.services.get_mut("svc:x0").unwrap()["tags"] = json!(["tag:other"]));
    cluster.poll();
    assert_eq!(cluster.tailnet.service("svc:x0").unwrap()["tags"], json!(["tag:k8s"]));
    cluster.tailnet.edit(|tailnet| tailnet.services.clear());
    cluster.poll();
    assert!(cluster.tailnet.service("svc:x0").is_some());
    cluster.tailnet.edit(|tailnet| (tailnet.services.clear(), tailnet.forbidden_tags.insert("tag:k8s".into())));
    cluster.poll();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s0"), Some(Cause::TailscaleServiceGone));
    cluster.restart();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s0"), Some(Cause::TailscaleServiceGone));
}

#[test]
fn at_rest_a_poll_makes_the_same_calls_for_many_devices_and_names_as_for_few() {
    let calls_at_rest = |devices: usize, names| {
        let cluster = with_names(names);
        cluster.tailnet.edit(|tailnet| (0..devices).for_each(|i| _ = tailnet.add_device(&format!("d{i}"), &[])));
        (0..2).for_each(|_| cluster.poll());
        let (mark, versions) = (cluster.tailnet.traffic().mark(), cluster.versions());
        cluster.poll();
        assert_eq!(cluster.versions(), versions);
        // The same server also gets the few calls that are meant for Kubernetes.
        let calls = cluster.tailnet.traffic().since(mark).into_iter().filter(|call| call.uri.starts_with("/api/v2/"));
        // The search for stray keys has a timer of its own, which may run out at any time.
        let calls = calls.filter(|call| call.resource != "keys");
        Vec::from_iter(calls.map(|it| format!("{} {}", it.resource, it.subresource)))
    };
    assert_eq!(calls_at_rest(10, 1), ["devices ", "services ", "services devices"]);
    assert_eq!(calls_at_rest(1000, 30), calls_at_rest(10, 1));
}

#[test]
fn an_egress_target_is_missing_or_offline_unless_a_device_or_service_answers_for_it() {
    let cluster = TestCluster::polling();
    cluster.apply(Kind::SERVICE, "shop/db", egress("DB.tail1.ts.net.", None));
    // It might be a Tailscale Service, which these credentials cannot list.
    cluster.tailnet.edit(|tailnet| tailnet.scopes.remove(&Scope::Services));
    cluster.settle();
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/db"), None);
    cluster.tailnet.edit(|tailnet| tailnet.scopes.insert(Scope::Services));
    turns_to(&cluster, Kind::SERVICE, "shop/db", Some(Cause::TargetMissing));
    let pod = cluster.names(Kind::POD).remove(0);
    cluster.write_files(&pod, &[("device_fqdn", "")]);
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/db"), Some(Cause::TargetMissing), "its proxy waits for the name");
    cluster.write_files(&pod, &[("device_fqdn", "shop-db.tail1.ts.net.")]);
    cluster.tailnet.edit(|tailnet| (tailnet.add_device("db", &[]), device(tailnet, "db").online = false));
    turns_to(&cluster, Kind::SERVICE, "shop/db", Some(Cause::TargetOffline));
    delete_device(&cluster, "db");
    cluster.tailnet.edit(|tailnet| tailnet.services.insert("svc:db".into(), json!({ "name": "svc:db" })));
    turns_to(&cluster, Kind::SERVICE, "shop/db", None);
}

#[test]
fn a_group_is_told_to_look_again_once_its_unresolved_target_is_listed() {
    let cluster = with_group("egress", 1);
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", Some("pg")));
    cluster.settle();
    let rules = json!({ "services": { "shop-db": { "tailnetTarget": { "fqdn": "db.tail1.ts.net" } } } });
    cluster.write_files("pg-0", &[("egress-services", rules.to_string())]);
    let files = || cluster.get(Kind::POD, "pg-0").unwrap().meta.annotation("tailkeeper.dev/files").map(str::to_owned);
    let before = files();
    cluster.poll();
    assert_eq!(files(), before);
    cluster.tailnet.add_device("db");
    cluster.poll();
    let after = files();
    assert_ne!(after, before);
    cluster.poll();
    assert_eq!(files(), after, "a target that stays hidden is not tried at every poll");
}

#[test]
fn a_tailnet_resource_has_a_record_of_its_own() {
    let (cluster, second) = (TestCluster::polling(), tailkeeper_sandbox::Tailnet::start("tail2.ts.net").unwrap());
    let login = second.state();
    cluster.write_files("login", &[("client_id", login.client_id), ("client_secret", login.client_secret)]);
    let spec = json!({ "loginUrl": second.url(), "credentials": { "secretName": "login" } });
    cluster.apply(Tailnet::KIND, "second", json!({ "spec": spec }));
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "type": "egress", "replicas": 0, "tailnet": "second" } }));
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail2.ts.net", Some("pg")));
    cluster.drain();
    (0..2).for_each(|_| cluster.poll_of(&TailnetName::new("second")));
    let record = cluster.get(Kind::CONFIG_MAP, &format!("{RECORD}-second")).unwrap().json();
    assert_eq!(record["data"]["faults.json"], r#"[{"fault":"missing","item":{"target":"db.tail2.ts.net"}}]"#);
    assert_eq!(record["metadata"]["ownerReferences"][0]["name"], "second");
    assert!(cluster.get(Kind::CONFIG_MAP, RECORD).is_none());
}

#[test]
fn without_polls_nothing_is_listed_and_an_old_record_goes() {
    let cluster = TestCluster::new();
    cluster.apply(Kind::CONFIG_MAP, RECORD, json!({ "data": { "faults.json": "[]" } }));
    cluster.drain();
    assert!(cluster.get(Kind::CONFIG_MAP, RECORD).is_none());
    assert!(cluster.tailnet.traffic().calls().iter().all(|call| call.resource != "devices"));
}

#[test]
fn a_restart_while_the_tailnet_cannot_be_read_leaves_a_served_name_ready() {
    let cluster = with_names(1);
    cluster.tailnet.edit(|tailnet| tailnet.refuse_credentials = true);
    cluster.restart();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s0"), None);
}

#[test]
fn a_list_that_always_disagrees_costs_one_read_of_each_name() {
    let cluster = with_names(3);
    let is_list = |call: &Call| call.uri.ends_with("vip-services");
    let _no_services = cluster.tailnet.traffic().inject(move |call| is_list(call).then_some(Fault::Status(404)));
    let mark = cluster.tailnet.traffic().mark();
    (0..4).for_each(|_| cluster.poll());
    assert_eq!(cluster.tailnet.traffic().since(mark).iter().filter(|it| it.uri.contains("vip-services/")).count(), 3);
}

#[test]
fn a_teams_overlong_target_takes_no_room_in_the_record() {
    let cluster = TestCluster::polling();
    cluster.apply(Kind::SERVICE, "shop/db", egress(&format!("{}.tail1.ts.net", "a".repeat(300)), None));
    (0..2).for_each(|_| cluster.poll());
    assert!(cluster.get(Kind::CONFIG_MAP, RECORD).is_none());
}
