//! Tailscale Services under each answer that the API is reported to give: to a device's name, without the scope, and
//! for a host that lacks a port.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::{Call, Fault, ObjectExt, Scope, TailnetState, Verb};

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use super::gateway::{GATEWAY, listener, serve_config, with_listeners};
use crate::apply::Step;
use crate::base::{Cause, Problem};
use crate::cache::Body;
use crate::tailscale_service::{NameSummary, summary};

const SERVICE: &str = "shop/s";
const INGRESS: &str = "shop/i";
const OWNERS: &str = "tailscale.com/owner-references";
const HTTP: &str = "tailscale.com/http-endpoint";

fn with_group() -> TestCluster {
    let cluster = TestCluster::polling();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    cluster
}

fn expose(cluster: &TestCluster, hostname: &str, group: Option<&str>) {
    cluster.apply(Kind::SERVICE, SERVICE, exposed(hostname, group));
    cluster.set_endpoint(SERVICE, true);
    cluster.settle();
}

fn annotate(cluster: &TestCluster, kind: Kind, name: &str, key: &str, value: Option<&str>) {
    cluster.apply(kind, name, json!({ "metadata": { "annotations": { key: value } } }));
    cluster.settle();
}

fn problem(cluster: &TestCluster, kind: Kind, name: &str) -> Problem {
    let object = cluster.get(kind, name).unwrap();
    cluster.cache.read(|view| crate::kinds::ALL.report(view, &object).summary.problem).unwrap()
}

fn retry(cluster: &TestCluster) {
    cluster.end_backoffs();
    cluster.settle();
}

fn tailnet_writes(cluster: &TestCluster) -> usize {
    cluster.tailnet.traffic().calls().iter().filter(|call| call.resource == "services" && call.is_write()).count()
}

/// Runs the test where reading a device's name is refused, and where only writing it is.
fn under_both_answers(test: fn(&TestCluster)) {
    test(&with_group());

    let cluster = with_group();
    let tailnet = cluster.tailnet.clone();
    let _reads_nothing = cluster.tailnet.traffic().inject(move |call: &Call| {
        let is_absent = call.resource == "services" && call.verb == Verb::Get && tailnet.service(&call.name).is_none();
        is_absent.then_some(Fault::Status(404))
    });
    test(&cluster);
}

#[test]
fn a_standalone_service_keeps_its_name_when_it_moves_to_a_group() {
    under_both_answers(|cluster| {
        expose(cluster, "x", None);
        expose(cluster, "x", Some("pg"));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
        assert!(cluster.tailnet.service("svc:x").is_some() && cluster.tailnet.device("x").is_none());
    });
}

#[test]
fn under_another_name_a_proxy_stays_and_closes_until_the_group_serves() {
    let cluster = with_group();
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.7", "ports": [{ "port": 80 }] } }),
    );
    cluster.apply(Kind::INGRESS, INGRESS, ingress("x", None));
    annotate(&cluster, Kind::INGRESS, INGRESS, "tailscale.com/funnel", Some("true"));
    let pod = cluster.names(Kind::POD).pop().unwrap();
    let served = || cluster.get(Kind::SECRET, &pod).unwrap().json().data("serve-config").unwrap();
    assert!(served().contains("AllowFunnel"));

    cluster.apply(Kind::INGRESS, INGRESS, ingress("y", Some("pg")));
    annotate(&cluster, Kind::INGRESS, INGRESS, "tailscale.com/funnel", None);
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::CertificatePending));
    assert!(cluster.tailnet.service("svc:y").is_some() && cluster.tailnet.device("x").is_some());
    assert!(served().contains("10.96.0.7") && !served().contains("AllowFunnel"), "{}", served());
    cluster.delete(Kind::SERVICE, "shop/web");
    cluster.settle();
    assert!(!served().contains("10.96.0.7"));

    cluster.write_files("y.tail1.ts.net", &[("tls.crt", "certificate"), ("tls.key", "key")]);
    cluster.settle();
    assert!(cluster.tailnet.device("x").is_none());
}

#[test]
fn under_the_same_name_the_group_starts_with_the_proxys_certificate() {
    let cluster = with_group();
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.7", "ports": [{ "port": 80 }] } }),
    );
    cluster.apply(Kind::INGRESS, INGRESS, ingress("x", None));
    cluster.settle();
    let issued = rcgen::generate_simple_self_signed(["x.tail1.ts.net".to_owned()]).unwrap().cert.pem();
    let pod = cluster.names(Kind::POD).pop().unwrap();
    cluster.write_files(&pod, &[("x.tail1.ts.net.crt", issued.as_str()), ("x.tail1.ts.net.key", "key")]);

    cluster.apply(Kind::INGRESS, INGRESS, ingress("x", Some("pg")));
    cluster.settle();
    assert!(cluster.tailnet.service("svc:x").is_some() && cluster.tailnet.device("x").is_none());
    assert_eq!(cluster.get(Kind::SECRET, "x.tail1.ts.net").unwrap().json().data("tls.crt"), Some(issued));
}

#[test]
fn a_name_stays_on_its_group_until_the_standalone_proxy_works() {
    for hostname in ["x", "y"] {
        let cluster = with_group();
        expose(&cluster, "x", Some("pg"));
        cluster.apply(Kind::SERVICE, SERVICE, exposed(hostname, None));
        cluster.drain();
        cluster.restart();
        assert!(cluster.tailnet.service("svc:x").is_some() && cluster.names(Kind::STATEFUL_SET).len() == 2);

        while cluster.run_pods() {
            while cluster.step() {
                assert_ne!(cluster.problem(Kind::SERVICE, SERVICE), Some(Cause::HostnameTaken));
            }
        }
        assert_eq!(cluster.tailnet.service("svc:x"), None);
        assert_eq!(cluster.tailnet.device(hostname).unwrap().name, format!("{hostname}.tail1.ts.net"));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
    }
}

#[test]
fn a_proxy_that_has_not_stored_its_name_is_known_by_its_device() {
    let cluster = with_group();
    expose(&cluster, "x", None);
    let pod = cluster.names(Kind::POD).into_iter().find(|pod| pod != "pg-0").unwrap();
    cluster.write_files(&pod, &[("device_fqdn", "")]);
    expose(&cluster, "x", Some("pg"));
    assert!(cluster.tailnet.service("svc:x").is_some());
}

#[test]
fn a_standalone_proxy_stays_while_another_machine_has_the_name() {
    under_both_answers(|cluster| {
        let machine = cluster.tailnet.add_device("x");
        expose(cluster, "x", None);
        expose(cluster, "x", Some("pg"));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), Some(Cause::TailscaleServiceTaken));
        assert_eq!(cluster.names(Kind::STATEFUL_SET).len(), 2);

        cluster.tailnet.delete_device(&machine.id);
        retry(cluster);
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
    });
}

#[test]
fn an_object_named_like_a_machine_says_so_and_can_be_renamed_or_deleted() {
    under_both_answers(|cluster| {
        cluster.tailnet.add_device("x");
        expose(cluster, "x", Some("pg"));
        let taken = problem(cluster, Kind::SERVICE, SERVICE);
        assert!(taken.cause == Cause::TailscaleServiceTaken && taken.message().contains("Machines page"), "{taken}");

        expose(cluster, "y", Some("pg"));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
        expose(cluster, "x", Some("pg"));
        cluster.delete(Kind::SERVICE, SERVICE);
        cluster.settle();
        assert!(cluster.get(Kind::SERVICE, SERVICE).is_none() && cluster.tailnet.state().services.is_empty());
    });
}

#[test]
fn without_the_scope_a_name_is_not_called_gone_and_its_deletion_waits() {
    for (tells_scopes, is_403) in [(true, false), (false, false), (true, true)] {
        let cluster = with_group();
        cluster.tailnet.edit(|tailnet| tailnet.tells_scopes = tells_scopes);
        expose(&cluster, "x", Some("pg"));
        cluster.tailnet.edit(|tailnet| tailnet.scopes.remove(&Scope::Services));
        let forbid = |call: &Call| (call.resource == "services").then_some(Fault::Status(403));
        let forbidden = if is_403 { Some(cluster.tailnet.traffic().inject(forbid)) } else { None };

        (0..2).for_each(|_| cluster.poll());
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
        cluster.restart();
        // Where the token does not tell, it takes a failed write to learn that the scope is missing.
        let expected = if tells_scopes { None } else { Some(Cause::CredentialsRefused) };
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), expected, "{is_403}");

        cluster.delete(Kind::SERVICE, SERVICE);
        cluster.settle();
        let waiting = problem(&cluster, Kind::SERVICE, SERVICE);
        assert!(waiting.message().contains("scope services"), "{waiting}");

        drop(forbidden);
        cluster.tailnet.edit(|tailnet| tailnet.scopes.insert(Scope::Services));
        retry(&cluster);
        assert!(cluster.get(Kind::SERVICE, SERVICE).is_none() && cluster.tailnet.state().services.is_empty());
    }
}

#[test]
fn without_the_scope_a_new_name_and_a_move_say_which_to_add() {
    for (tells_scopes, starts_standalone) in [(true, false), (false, false), (true, true), (false, true)] {
        let cluster = with_group();
        cluster.tailnet.edit(|tailnet| (tailnet.scopes.remove(&Scope::Services), tailnet.tells_scopes = tells_scopes));
        if starts_standalone {
            expose(&cluster, "x", None);
        }
        let workloads = cluster.names(Kind::STATEFUL_SET);
        expose(&cluster, "x", Some("pg"));
        let refused = problem(&cluster, Kind::SERVICE, SERVICE);
        assert!(refused.message().contains("scope services"), "{refused}");
        assert_eq!(cluster.names(Kind::STATEFUL_SET), workloads);

        cluster.delete(Kind::SERVICE, SERVICE);
        cluster.settle();
        assert!(cluster.get(Kind::SERVICE, SERVICE).is_none(), "a name that was never claimed holds up no deletion");
    }
}

#[test]
fn a_tailnet_that_answers_404_for_an_empty_list_gets_its_first_service() {
    for (tells_scopes, starts_standalone) in [(true, false), (false, false), (true, true)] {
        let cluster = with_group();
        cluster.tailnet.edit(|tailnet| {
            tailnet.empty_service_list_is_404 = true;
            tailnet.tells_scopes = tells_scopes;
            tailnet.tokens.clear();
        });
        if starts_standalone {
            expose(&cluster, "own", None);
        }
        expose(&cluster, "x", Some("pg"));
        assert_eq!(cluster.problem(Kind::SERVICE, SERVICE), None);
        cluster.delete(Kind::SERVICE, SERVICE);
        cluster.settle();
        assert!(cluster.get(Kind::SERVICE, SERVICE).is_none() && cluster.tailnet.state().services.is_empty());
    }
}

#[test]
fn a_target_is_missing_without_the_scope_only_on_a_server_that_has_no_services() {
    let cluster = TestCluster::polling();
    cluster.tailnet.edit(|tailnet| tailnet.scopes.remove(&Scope::Services));
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", None));
    cluster.settle();
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/db"), None);

    let _absent = cluster.tailnet.traffic().inject(|call| (call.resource == "services").then_some(Fault::Status(404)));
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/db"), Some(Cause::TargetMissing));
}

/// A group that serves the Ingress `x`, with port 80 or without.
fn with_ingress(http: Option<&str>, prepare: fn(&mut TailnetState)) -> TestCluster {
    let cluster = with_group();
    cluster.tailnet.edit(prepare);
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.8", "ports": [{ "port": 80 }] } }),
    );
    cluster.set_endpoint("shop/web", true);
    cluster.apply(Kind::INGRESS, INGRESS, ingress("x", Some("pg")));
    annotate(&cluster, Kind::INGRESS, INGRESS, HTTP, http);
    cluster.write_files("x.tail1.ts.net", &[("tls.crt", "c"), ("tls.key", "k")]);
    cluster.settle();
    cluster
}

/// Gives `svc:x` to another cluster, which declares ports 443 and 80.
fn plant_shared(tailnet: &mut TailnetState) {
    let service = json!({
        "name": "svc:x", "addrs": ["100.100.9.9", "fd7a:115c:a1e0::9:9"], "ports": ["tcp:443", "tcp:80"],
        "tags": ["tag:k8s"], "annotations": { OWNERS: r#"{"ownerRefs":[{"operatorID":"them"}]}"# },
    });
    tailnet.services.insert("svc:x".into(), service);
}

fn declare(cluster: &TestCluster, ports: Value) {
    cluster.tailnet.edit(|tailnet| tailnet.services.get_mut("svc:x").unwrap()["ports"] = ports);
}

fn listening(cluster: &TestCluster, name: &str) -> BTreeSet<u16> {
    let ports = serve_config(cluster)["Services"][name]["TCP"].take();
    ports.as_object().unwrap().keys().map(|port| port.parse().unwrap()).collect()
}

/// Whether the control server would send the name's traffic to a replica that has the group's config.
fn is_routed(cluster: &TestCluster, name: &str) -> bool {
    let listening = listening(cluster, name);
    let service = cluster.tailnet.service(name).unwrap();
    let mut declared = service["ports"].items().iter().filter_map(|port| port.text().strip_prefix("tcp:"));
    declared.all(|port| listening.contains(&port.parse().unwrap()))
}

fn outage(call: &Call) -> Option<Fault> {
    (call.resource == "services").then_some(Fault::Status(400))
}

#[test]
fn closing_port_80_needs_no_call_and_leaves_443_routed() {
    for suspended in [None, Some((Kind::INGRESS, INGRESS)), Some((ProxyGroup::KIND, "pg"))] {
        let cluster = with_ingress(Some("enabled"), |_| {});
        assert_eq!(cluster.tailnet.service("svc:x").unwrap()["ports"], json!(["tcp:443", "tcp:80"]));
        let outage = cluster.tailnet.traffic().inject(outage);
        cluster.restart();
        if let Some((kind, name)) = suspended {
            annotate(&cluster, kind, name, SUSPEND, Some("true"));
        }
        annotate(&cluster, Kind::INGRESS, INGRESS, HTTP, None);
        let web = serve_config(&cluster)["Services"]["svc:x"]["Web"].take();
        assert!(web["x.tail1.ts.net:80"]["Handlers"].is_null() && web["x.tail1.ts.net:443"]["Handlers"].is_object());
        assert!(is_routed(&cluster, "svc:x"), "{suspended:?}");

        drop(outage);
        if let Some((kind, name)) = suspended {
            annotate(&cluster, kind, name, SUSPEND, None);
        }
        retry(&cluster);
        assert!(is_routed(&cluster, "svc:x"));
        assert_eq!(listening(&cluster, "svc:x"), [443].into());
    }
}

#[test]
fn adding_port_80_leaves_443_routed_while_the_group_holds_it_back() {
    let cluster = with_ingress(None, |_| {});
    annotate(&cluster, ProxyGroup::KIND, "pg", SUSPEND, Some("true"));
    annotate(&cluster, Kind::INGRESS, INGRESS, HTTP, Some("enabled"));
    assert_eq!(listening(&cluster, "svc:x"), [443].into());
    assert!(is_routed(&cluster, "svc:x"));
}

#[test]
fn a_gateway_stays_routed_through_each_step_of_a_change_to_its_listeners() {
    let cluster = with_listeners(json!([listener("HTTP", 80), listener("TCP", 22), listener("TCP", 23)]));
    let set_listeners = |listeners: Value| {
        cluster.apply(Gateway::KIND, GATEWAY, json!({ "spec": { "listeners": listeners } }));
        while cluster.step() {
            assert!(is_routed(&cluster, "svc:git"), "{listeners}");
        }
    };
    set_listeners(json!([listener("HTTP", 80), listener("HTTP", 22), listener("TCP", 23), listener("TCP", 24)]));
    annotate(&cluster, Gateway::KIND, GATEWAY, SUSPEND, Some("true"));
    set_listeners(json!([listener("HTTP", 80)]));
    assert_eq!(listening(&cluster, "svc:git"), [80].into());
}

#[test]
fn ports_that_the_server_spells_otherwise_are_not_written_again() {
    let cluster = with_ingress(Some("enabled"), |_| {});
    let writes = tailnet_writes(&cluster);
    for ports in [json!(["tcp:80-80", "tcp:443-443"]), json!(["do-not-validate"])] {
        declare(&cluster, ports);
        cluster.poll();
        cluster.restart();
    }
    assert_eq!(tailnet_writes(&cluster), writes);
}

#[test]
fn a_cluster_with_fewer_ports_is_routed_or_else_says_why_and_does_not_fight() {
    let cluster = with_ingress(None, plant_shared);
    assert_eq!(cluster.tailnet.service("svc:x").unwrap()["ports"], json!(["do-not-validate"]));
    let served = listening(&cluster, "svc:x");
    cluster.tailnet.edit(|tailnet| {
        let replica = tailnet.devices.values_mut().next().unwrap();
        replica.advertised_services = vec!["svc:x".into()];
        replica.service_ports.insert("svc:x".into(), served);
        // We are the first owner, and the other is the official operator, which insists on its own ports.
        let service = tailnet.services.get_mut("svc:x").unwrap();
        let mut owners: Value = serde_json::from_str(service["annotations"][OWNERS].text()).unwrap();
        owners["ownerRefs"].as_array_mut().unwrap().reverse();
        service["annotations"][OWNERS] = owners.to_string().into();
    });
    declare(&cluster, json!(["tcp:443", "tcp:80"]));
    let writes = tailnet_writes(&cluster);
    (0..2).for_each(|_| cluster.poll());
    let left_out = problem(&cluster, Kind::INGRESS, INGRESS);
    assert_eq!(left_out.cause, Cause::TailscaleServicePortsMissing);
    assert!(left_out.message().contains("tcp:443, tcp:80"), "{left_out}");
    assert_eq!(tailnet_writes(&cluster), writes);

    declare(&cluster, json!(["tcp:443"]));
    (0..2).for_each(|_| cluster.poll());
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), None);
}

#[test]
fn a_name_that_another_cluster_shares_says_so_until_that_leaves() {
    let cluster = with_ingress(Some("enabled"), plant_shared);
    let has_event = || {
        let (plans, _) = cluster.plan_everything();
        let mut steps = plans.iter().flat_map(|plan| plan.steps());
        steps.any(|step| matches!(step, Step::Warn(_, event) if event.reason == "TailscaleServiceShared"))
    };
    assert!(has_event());
    let summarize = || {
        let object = cluster.get(Kind::INGRESS, INGRESS).unwrap();
        cluster.cache.read(|view| summary(view, &object)).unwrap()
    };
    // As a command sees it.
    cluster.cache.engine.forget_all_facts();
    let NameSummary { name, addresses, is_shared } = summarize();
    assert_eq!(format!("{name} {addresses:?} {is_shared}"), "svc:x [100.100.9.9, fd7a:115c:a1e0::9:9] true");

    let versions = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), versions);

    cluster.tailnet.edit(|tailnet| {
        let annotation = &mut tailnet.services.get_mut("svc:x").unwrap()["annotations"][OWNERS];
        *annotation = annotation.text().replace(r#"{"operatorID":"them"},"#, "").into();
    });
    cluster.poll();
    assert!(!has_event() && !summarize().is_shared);
}
