use serde_json::{Value, json};
use tailkeeper_api::ProxyClass;
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_engine::Kind;

use super::*;
use crate::base::{Cause, Settings};
use crate::cache::Body;
use crate::tests::cluster::{TestCluster, exposed};
use crate::workload::REVISION_LABEL;
use crate::workload::inherit::{REFRESH, main_image};

const OLD: &str = "tailscale/tailscale:v1.104.1";
const NEW: &str = "tailscale/tailscale:v1.104.2";
const MISTYPED: &str = "tailscale/tailscale:v1.104.22";
const CLASS: &str = "tailscale.com/proxy-class";
const NAMES: [&str; 3] = ["a", "b", "c"];

fn set_class(cluster: &TestCluster, class: &str, image: &str) {
    let spec = json!({ "statefulSet": { "pod": { "tailscaleContainer": { "image": image } } } });
    cluster.apply(ProxyClass::KIND, class, json!({ "spec": spec }));
}

fn annotate(cluster: &TestCluster, name: &str, key: &str, value: Option<&str>) {
    cluster.apply(Kind::SERVICE, &format!("shop/{name}"), json!({ "metadata": { "annotations": { key: value } } }));
}

fn expose(cluster: &TestCluster, name: &str, class: Option<&str>) {
    cluster.apply(Kind::SERVICE, &format!("shop/{name}"), exposed(name, None));
    cluster.set_endpoint(&format!("shop/{name}"), true);
    annotate(cluster, name, CLASS, class);
}

/// Three proxies that run [`OLD`] by one class.
fn three_proxies() -> TestCluster {
    let cluster = TestCluster::new();
    set_class(&cluster, "common", OLD);
    for name in NAMES {
        expose(&cluster, name, Some("common"));
    }
    roll_out(&cluster);
    cluster
}

fn image_of(workload: &Object) -> String {
    main_image(&workload.field(&["spec", "template"])).into()
}

fn images(cluster: &TestCluster) -> Vec<String> {
    cluster.all(Kind::STATEFUL_SET).iter().map(|workload| image_of(workload)).collect()
}

fn pod_uids(cluster: &TestCluster) -> Vec<String> {
    cluster.all(Kind::POD).iter().map(|pod| pod.meta.uid.clone()).collect()
}

fn note_on(cluster: &TestCluster, name: &str) -> String {
    let service = cluster.get(Kind::SERVICE, &format!("shop/{name}")).unwrap();
    cluster.cache.read(|view| note(view, &service.subject())).unwrap_or_default()
}

fn failing_status() -> Value {
    let container = json!({ "name": "tailscale", "state": { "waiting": { "reason": "ImagePullBackOff" } } });
    json!({ "phase": "Pending", "conditions": [], "containerStatuses": [container] })
}

/// Runs passes, and stops each Pod as soon as its template has another image. Returns how many it stopped.
fn stop_outdated_pods(cluster: &TestCluster) -> usize {
    let mut stopped = 0;
    while cluster.step() {
        for workload in cluster.all(Kind::STATEFUL_SET) {
            let pod = format!("{}-0", workload.meta.name);
            let running = cluster.get(Kind::POD, &pod);
            if running.is_some_and(|pod| pod.meta.label(REVISION_LABEL) != Some(&image_of(&workload))) {
                cluster.delete(Kind::POD, &pod);
                stopped += 1;
            }
        }
    }
    stopped
}

/// Replaces Pods until nothing more happens. [`MISTYPED`] does not pull. Returns the most that were stopped at once.
fn roll_out(cluster: &TestCluster) -> usize {
    let mut most = 0;
    loop {
        most = most.max(stop_outdated_pods(cluster));
        if !cluster.run_pods() {
            return most;
        }
        for workload in cluster.all(Kind::STATEFUL_SET) {
            let image = image_of(&workload);
            let mut pod = json!({ "metadata": { "labels": { REVISION_LABEL: image } } });
            if image == MISTYPED {
                pod["status"] = failing_status();
            }
            cluster.apply(Kind::POD, &format!("{}-0", workload.meta.name), pod);
        }
    }
}

/// The first of three proxies fails with a change, and the others wait.
fn stopped_line() -> TestCluster {
    let cluster = three_proxies();
    set_class(&cluster, "common", MISTYPED);
    roll_out(&cluster);
    assert_eq!(images(&cluster), [MISTYPED, OLD, OLD]);
    cluster
}

#[test]
fn a_good_change_reaches_all_one_at_a_time_and_leaves_no_mark() {
    let cluster = three_proxies();
    set_class(&cluster, "common", NEW);
    assert_eq!(roll_out(&cluster), 1);
    assert_eq!(images(&cluster), [NEW; 3]);
    assert!(cluster.all(Kind::STATEFUL_SET).iter().all(|workload| Turn::of(workload).is_none()));
}

#[test]
fn a_bad_change_stops_at_the_first_says_so_and_outlasts_a_restart() {
    let cluster = stopped_line();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/a"), Some(Cause::ImagePullFailed));
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/b"), None);
    assert!(note_on(&cluster, "a").contains("2 more will follow"));
    assert!(note_on(&cluster, "b").contains("waits for Service shop/a, which fails with it (ImagePullFailed)"));
    let plan = cluster.cache.read(|view| plan(view, "")).unwrap();
    assert!(plan.steps().any(|step| matches!(step, Step::Warn(_, event) if event.reason == "RolloutStopped")));

    let before = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), before);
}

#[test]
fn taking_it_back_mends_the_first_and_restarts_no_other() {
    let cluster = stopped_line();
    let before = pod_uids(&cluster);
    set_class(&cluster, "common", OLD);
    roll_out(&cluster);
    assert_eq!(images(&cluster), [OLD; 3]);
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/a"), None);
    assert_eq!(pod_uids(&cluster)[1..], before[1..]);
    assert_eq!(note_on(&cluster, "b"), "");
}

#[test]
fn a_correction_is_tried_on_the_one_that_failed() {
    let cluster = stopped_line();
    set_class(&cluster, "common", NEW);
    stop_outdated_pods(&cluster);
    assert_eq!(images(&cluster), [NEW, OLD, OLD]);
    roll_out(&cluster);
    assert_eq!(images(&cluster), [NEW; 3]);
}

#[test]
fn a_setting_goes_one_at_a_time_too() {
    let settings =
        |image: &str| Settings { proxy_image: image.into(), proxy_image_is_default: false, ..Settings::default() };
    let cluster = TestCluster::under(settings(OLD));
    for name in NAMES {
        expose(&cluster, name, None);
    }
    roll_out(&cluster);
    let upgraded = cluster.reopen(settings(MISTYPED));
    roll_out(&upgraded);
    assert_eq!(images(&upgraded), [MISTYPED, OLD, OLD]);
}

#[test]
fn an_own_class_and_a_new_object_do_not_wait() {
    let cluster = stopped_line();
    set_class(&cluster, "own", NEW);
    annotate(&cluster, "c", CLASS, Some("own"));
    expose(&cluster, "d", None);
    roll_out(&cluster);
    assert_eq!(images(&cluster)[..3], [MISTYPED, OLD, NEW]);
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/d"), None);

    set_class(&cluster, "own", OLD);
    roll_out(&cluster);
    assert_eq!(images(&cluster)[..3], [MISTYPED, OLD, OLD]);
}

#[test]
fn a_refresh_waits_and_is_not_forgotten() {
    let cluster = stopped_line();
    set_class(&cluster, "own", OLD);
    annotate(&cluster, "c", CLASS, Some("own"));
    roll_out(&cluster);
    let last = cluster.names(Kind::STATEFUL_SET).pop().unwrap();
    let is_asked = || cluster.get(Kind::STATEFUL_SET, &last).unwrap().meta.annotation(REFRESH).is_some();

    cluster.apply(Kind::STATEFUL_SET, &last, json!({ "metadata": { "annotations": { REFRESH: "true" } } }));
    roll_out(&cluster);
    assert!(is_asked() && note_on(&cluster, "c").contains("waits for"));
    cluster.apply(Kind::STATEFUL_SET, &last, Turn::patch(Some(Turn::Now)));
    roll_out(&cluster);
    assert!(!is_asked());
}

#[test]
fn one_that_was_down_gets_the_change_at_once_and_holds_up_nobody() {
    let cluster = three_proxies();
    cluster.apply(Kind::POD, &cluster.names(Kind::POD)[2], json!({ "status": failing_status() }));
    set_class(&cluster, "common", NEW);
    stop_outdated_pods(&cluster);
    assert_eq!(images(&cluster), [NEW, OLD, NEW]);
}

#[test]
fn one_that_cannot_take_its_turn_is_passed_over_and_catches_up() {
    for (key, value) in [(SUSPEND, "true"), ("tailscale.com/tags", "no-prefix")] {
        let cluster = stopped_line();
        annotate(&cluster, "b", key, Some(value));
        set_class(&cluster, "common", NEW);
        roll_out(&cluster);
        assert_eq!(images(&cluster), [NEW, OLD, NEW], "{key}");
        annotate(&cluster, "b", key, None);
        roll_out(&cluster);
        assert_eq!(images(&cluster), [NEW; 3], "{key}");
    }
}

#[test]
fn the_command_in_the_message_lets_the_next_one_go() {
    let cluster = stopped_line();
    let first = &cluster.names(Kind::STATEFUL_SET)[0];
    assert!(note_on(&cluster, "b").contains(&format!("annotate statefulset {first} {ANNOTATION}-")));
    cluster.apply(Kind::STATEFUL_SET, first, Turn::patch(None));
    roll_out(&cluster);
    assert_eq!(images(&cluster), [MISTYPED, MISTYPED, OLD]);
}

#[test]
fn a_group_that_is_scaled_while_it_waits_keeps_its_image_and_mounts_the_new_config() {
    let cluster = three_proxies();
    let spec = json!({ "type": "ingress", "replicas": 1, "proxyClass": "common" });
    cluster.apply(tailkeeper_api::ProxyGroup::KIND, "z", json!({ "spec": spec }));
    roll_out(&cluster);
    set_class(&cluster, "common", MISTYPED);
    roll_out(&cluster);

    cluster.apply(tailkeeper_api::ProxyGroup::KIND, "z", json!({ "spec": { "replicas": 2 } }));
    cluster.drain();
    let workload = cluster.get(Kind::STATEFUL_SET, "z").unwrap();
    assert_eq!((image_of(&workload).as_str(), Turn::of(&workload)), (OLD, Some(Turn::Waiting)));
    assert!(workload.field::<Value>(&["spec", "template"]).to_string().contains("z-1-config"));
}

#[test]
fn a_workload_that_is_suspended_during_its_turn_holds_up_no_correction() {
    let cluster = stopped_line();
    annotate(&cluster, "a", SUSPEND, Some("true"));
    set_class(&cluster, "common", NEW);
    roll_out(&cluster);
    assert_eq!(images(&cluster), [MISTYPED, NEW, NEW]);
}
