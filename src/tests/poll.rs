//! What the polls of a tailnet make of its devices, routes, targets, Services and credentials.

use serde_json::json;
use tailkeeper_api::{Connector, ProxyGroup, Tailnet};
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::{Call, Device, Fault, Scope, TailnetState};

use super::cluster::{TestCluster, egress, exposed, group};
use crate::base::{Cause, Settings, TailnetName};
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
fn a_device_has_expired_only_by_the_control_servers_own_clock() {
    let cluster = with_connectors(&["c"]);
    cluster.tailnet.edit(|tailnet| device(tailnet, "c").expired = true);
    let behind = Fault::Date(jiff::SignedDuration::from_hours(-2));
    let _clock = cluster.tailnet.traffic().inject(move |call| (call.resource == "devices").then(|| behind.clone()));
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Connector::KIND, "c"), None);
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
        let starting = json!({ "containerStatuses": [{ "name": "tailscale", "state": { "running": {} } }] });
        let metadata = json!({ "creationTimestamp": jiff::Timestamp::now() });
        cluster.apply(Kind::POD, &restarted, json!({ "metadata": metadata, "status": starting }));
        cluster.poll();
        assert_eq!(cluster.names(Kind::POD).len(), 3, "the next waits for {restarted}");
        cluster.write_files(&restarted, &[("reissue_authkey", "")]);
        cluster.settle();
        cluster.poll();
    }
    assert_eq!(["a", "b", "c"].map(|name| cluster.problem(Connector::KIND, name)), [None; 3]);
    assert_eq!((cluster.tailnet.state().devices.len(), cluster.names(Kind::SECRET)), (3, all));
}

/// Polls six times, across a restart of the operator. Returns how many Pods that has replaced.
fn restarts_in_six_polls(cluster: &TestCluster) -> usize {
    let pods = pod_uids(cluster);
    for round in 0..6 {
        cluster.poll();
        cluster.settle();
        if round == 3 {
            cluster.restart();
        }
    }
    pod_uids(cluster).iter().filter(|uid| !pods.contains(uid)).count()
}

#[test]
fn a_device_that_only_the_list_lacks_is_not_gone() {
    let cluster = with_connectors(&["a", "b", "c"]);
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", None));
    cluster.tailnet.add_device("db");
    cluster.settle();
    for unlisted in [&["a", "b", "c", "db", "shop-db"][..], &["b", "c", "db"]] {
        cluster.tailnet.edit(|tailnet| {
            for device in tailnet.devices.values_mut() {
                device.is_listed = !unlisted.contains(&device.hostname.as_str());
            }
        });
        assert_eq!(restarts_in_six_polls(&cluster), 0);
        assert!(cluster.get(Kind::CONFIG_MAP, RECORD).is_none());
    }
}

#[test]
fn a_proxy_that_logs_in_as_a_device_that_is_said_to_be_gone_ends_the_restarts() {
    let cluster = with_connectors(&["a", "b", "c", "d"]);
    let secrets = cluster.names(Kind::SECRET);
    ["a", "b", "c"].iter().for_each(|name| delete_device(&cluster, name));
    assert_eq!(restarts_in_six_polls(&cluster), 1);
    assert_eq!(cluster.problem(Connector::KIND, "b"), Some(Cause::DeviceGone));
    assert_eq!(cluster.names(Kind::SECRET), secrets);
}

/// Has the credentials lead to a tailnet with this one device, or none. Returns the tailnet as it was.
fn swap_tailnet(cluster: &TestCluster, stranger: Option<&str>) -> TailnetState {
    let ours = cluster.tailnet.state();
    cluster.tailnet.edit(|tailnet| {
        tailnet.suffix = "tail2.ts.net".into();
        tailnet.tokens.clear();
        tailnet.devices.clear();
        tailnet.services.clear();
        tailnet.keys.clear();
        if let Some(hostname) = stranger {
            tailnet.add_device(hostname, &[]);
        }
    });
    ours
}

#[test]
fn credentials_for_another_tailnet_change_nothing_and_all_goes_on_once_they_are_right() {
    let cluster = with_names(2);
    for name in ["a", "b"] {
        cluster.apply(Connector::KIND, name, json!({ "spec": { "exitNode": true, "hostname": name } }));
    }
    cluster.settle();
    let config = || cluster.get(Kind::CONFIG_MAP, "pg-ingress-config").unwrap().json();
    let (config_before, mark) = (config(), cluster.tailnet.traffic().mark());
    let ours = swap_tailnet(&cluster, Some("stranger"));

    // No poll has told of it yet.
    cluster.restart();
    cluster.apply(Kind::SERVICE, "shop/new", exposed("new", None));
    cluster.set_endpoint("shop/new", true);
    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/new"), Some(Cause::WrongTailnet));
    assert_eq!(restarts_in_six_polls(&cluster), 0);
    assert_eq!(config(), config_before);
    assert_eq!(cluster.problem(Connector::KIND, "a"), Some(Cause::WrongTailnet));
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s0"), None, "its traffic flows");

    cluster.delete(Connector::KIND, "b");
    cluster.delete(Kind::SERVICE, "shop/s1");
    cluster.settle();
    assert_eq!(cluster.problem(Connector::KIND, "b"), Some(Cause::WrongTailnet));
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/s1"), Some(Cause::WrongTailnet));
    let changes = cluster.tailnet.traffic().changes_since(mark);
    let on_tailnet = changes.iter().filter(|call| call.uri.starts_with("/api/v2/") && call.resource != "oauth");
    assert_eq!(Vec::from_iter(on_tailnet.map(|call| &call.uri)), [""; 0]);

    cluster.tailnet.edit(|tailnet| *tailnet = ours);
    (0..2).for_each(|_| cluster.poll());
    cluster.end_backoffs();
    cluster.settle();
    let hostnames = Vec::from_iter(cluster.tailnet.devices("").into_iter().map(|device| device.hostname));
    assert_eq!(hostnames, ["a", "new", "pg-0"]);
    assert_eq!(Vec::from_iter(cluster.tailnet.state().services.into_keys()), ["svc:x0"]);
    assert_eq!(cluster.problem(Connector::KIND, "a"), None);
}

#[test]
fn new_credentials_for_a_tailnet_with_no_devices_count_only_once_every_proxy_is_turned_away() {
    let cluster = with_connectors(&["a", "b"]).reopen(Settings::default());
    swap_tailnet(&cluster, None);
    cluster.apply(Connector::KIND, "new", json!({ "spec": { "exitNode": true } }));
    cluster.settle();
    assert_eq!(cluster.problem(Connector::KIND, "new"), Some(Cause::WrongTailnet));
    assert_eq!(cluster.tailnet.state().keys, []);

    for (pod, expected) in cluster.names(Kind::POD).iter().zip([Some(Cause::WrongTailnet), None]) {
        cluster.write_files(pod, &[("reissue_authkey", "")]);
        cluster.runtime.block_on(cluster.own_client().check_tailnet()).ok();
        cluster.end_backoffs();
        cluster.settle();
        assert_eq!(cluster.problem(Connector::KIND, "new"), expected);
    }
}

#[test]
fn a_crash_after_a_tailnets_last_device_is_deleted_holds_the_deletion_until_it_has_another() {
    let cluster = with_connectors(&["a"]).reopen(Settings::default());
    cluster.tailnet.edit(|tailnet| tailnet.devices.clear());
    cluster.delete(Connector::KIND, "a");
    cluster.settle();
    assert_eq!(cluster.problem(Connector::KIND, "a"), Some(Cause::WrongTailnet));
    let check = || cluster.runtime.block_on(cluster.own_client().check_tailnet());
    assert!(check().unwrap_err().to_string().contains("add any device"));

    cluster.tailnet.add_device("laptop");
    check().unwrap();
    cluster.end_backoffs();
    cluster.settle();
    assert!(cluster.get(Connector::KIND, "a").is_none());
}

#[test]
fn a_command_knows_the_tailnet_by_a_retained_device_too() {
    let cluster = with_connectors(&["a"]);
    let retain = json!({ "tailkeeper.dev/deletion-policy": "Retain" });
    cluster.apply(Connector::KIND, "a", json!({ "metadata": { "annotations": retain } }));
    cluster.delete(Connector::KIND, "a");
    cluster.settle();

    for is_command in [true, false] {
        let reopened = cluster.reopen(Settings { is_command, ..Settings::default() });
        swap_tailnet(&reopened, Some("stranger"));
        let is_refused = reopened.runtime.block_on(reopened.own_client().check_tailnet()).is_err();
        assert_eq!(is_refused, is_command, "a cluster with no proxy left may move to another tailnet");
    }
}

#[test]
fn routes_are_asked_for_only_when_something_depends_on_them() {
    let query_of_list = |cluster: &TestCluster| {
        cluster.settle();
        let mark = cluster.tailnet.traffic().mark();
        cluster.poll();
        let calls = cluster.tailnet.traffic().since(mark);
        calls.iter().find_map(|call| call.uri.strip_prefix("/api/v2/tailnet/-/devices")).unwrap().to_owned()
    };
    let cluster = TestCluster::polling();
    assert_eq!(query_of_list(&cluster), "?hostname=tailkeeper-probe");

    cluster.apply(Connector::KIND, "c", json!({ "spec": { "appConnector": {}, "hostname": "c" } }));
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", None));
    assert_eq!(query_of_list(&cluster), "");

    let mut by_route = egress("", None);
    by_route["metadata"]["annotations"] = json!({ "tailscale.com/tailnet-ip": "10.1.0.1" });
    cluster.apply(Kind::SERVICE, "shop/routed", by_route);
    assert_eq!(query_of_list(&cluster), "?fields=all");

    cluster.tailnet.edit(|tailnet| unapprove(tailnet, &["192.0.2.1/32"]));
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Connector::KIND, "c"), None, "an app connector's routes are not judged");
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
        // So has the one read that follows the writing of a Tailscale Service.
        let calls = calls.filter(|call| !call.uri.contains("vip-services/"));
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

#[test]
fn a_subnet_route_within_the_tailnets_own_range_leads_to_a_target() {
    let cluster = with_group("egress", 1);
    cluster.tailnet.add_device("router");
    cluster.tailnet.edit(|tailnet| device(tailnet, "router").advertised_routes = vec!["100.120.0.0/16".into()]);
    let mut service = egress("", Some("pg"));
    service["metadata"]["annotations"] =
        json!({ "tailscale.com/proxy-group": "pg", "tailscale.com/tailnet-ip": "100.120.0.1" });
    cluster.apply(Kind::SERVICE, "shop/s", service);
    cluster.settle();
    (0..3).for_each(|_| cluster.poll());
    assert_eq!(cluster.get(Kind::CONFIG_MAP, "tailkeeper-faults").map(|faults| faults.json()["data"].take()), None);

    cluster.tailnet.edit(|tailnet| device(tailnet, "router").advertised_routes.clear());
    (0..3).for_each(|_| cluster.poll());
    assert!(cluster.get(Kind::CONFIG_MAP, "tailkeeper-faults").is_some());
}
