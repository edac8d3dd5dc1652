//! Which Pod of a group is replaced next, which Pods scaling keeps, and when a new Pod is ready.

use serde_json::{Value, json};
use tailkeeper_api::{ProxyClass, ProxyGroup};
use tailkeeper_engine::{Kind, clock};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::cluster::{TestCluster, group};
use crate::apply::{Plan, Step};
use crate::base::labels::ORIGINAL_MIN_READY_SECONDS;
use crate::cache::{Body, Secret};
use crate::kinds::rollout::TASK;
use crate::records::template::ANNOTATION;
use crate::workload::inherit::REFRESH;
use crate::workload::{REVISION_LABEL, config_volumes};

const SET: Kind = Kind::STATEFUL_SET;
const GATE: &str = "tailkeeper.dev/serving";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// From the former template, and serving for so many minutes.
    Old(i64),
    /// From the former template, running and not ready.
    OldUnready,
    Serving,
    /// Serving, and ready since this second.
    JustReady,
    /// Ready and logged in, but with no HTTPS endpoint yet.
    LoggedIn,
    /// Logged in, with a config that does not list the name yet.
    Added,
    /// Ready, as a Pod with no probe is, but not logged in.
    Starting,
    Absent,
}
use Phase::*;

fn with_group(type_: &str, replicas: u32) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group(type_, replicas));
    cluster.settle();
    cluster
}

fn workload(cluster: &TestCluster) -> Value {
    cluster.get(SET, "pg").unwrap().json()
}

/// Writes the status as the StatefulSet's controller would, having seen the latest spec.
fn observe(cluster: &TestCluster, revision: &str) {
    let status =
        json!({ "updateRevision": revision, "observedGeneration": workload(cluster)["metadata"]["generation"] });
    cluster.apply(SET, "pg", json!({ "status": status }));
}

fn in_phases(phases: &[Phase]) -> TestCluster {
    let cluster = with_group("ingress", phases.len() as u32);
    observe(&cluster, "new");
    for (ordinal, phase) in phases.iter().enumerate() {
        set_phase(&cluster, &format!("pg-{ordinal}"), *phase);
    }
    cluster
}

fn set_phase(cluster: &TestCluster, pod: &str, phase: Phase) {
    let revision = if matches!(phase, Old(_) | OldUnready) { "old" } else { "new" };
    let minutes = match phase {
        Old(minutes) => minutes,
        JustReady => 0,
        _ => 1,
    };
    let conditions = ["Ready", "ContainersReady"].map(|type_| {
        json!({
            "type": type_, "status": if phase == OldUnready { "False" } else { "True" }, "reason": "Any",
            "lastTransitionTime": clock::now() - jiff::SignedDuration::from_mins(minutes),
        })
    });
    let labels = json!({ REVISION_LABEL: revision });
    cluster.apply(Kind::POD, pod, json!({ "metadata": { "labels": labels }, "status": { "conditions": conditions } }));

    let names = (phase != Added).then_some(["svc:x"]);
    let config = cluster.get(Kind::SECRET, &config_secret_name(pod)).unwrap().body::<Secret>().unwrap();
    let content = json!({ "AdvertiseServices": names }).to_string();
    cluster.write_files(&config_secret_name(pod), &Vec::from_iter(config.data.keys().map(|file| (file, &content))));
    let profile = json!({ "AdvertiseServices": names, "Config": { "NodeID": "n1" } }).to_string();
    cluster.write_files(pod, &[("profile-1", profile)]);
    match phase {
        Old(_) | Serving | JustReady | Added => cluster.write_files(pod, &[("https_endpoint", "x")]),
        Starting | OldUnready => cluster.write_files(pod, &[("pod_uid", "former")]),
        Absent => cluster.delete(Kind::POD, pod),
        LoggedIn => {}
    }
}

fn rollout_plan(cluster: &TestCluster) -> Plan {
    cluster.cache.read(|view| (TASK.plan)(view, "pg")).unwrap()
}

fn deleted(plan: &Plan) -> Vec<String> {
    let name = |step: &Step| if let Step::Delete(pod) = step { Some(pod.meta.name.to_string()) } else { None };
    plan.steps().filter_map(name).collect()
}

#[test]
fn the_youngest_outdated_pod_goes_first_and_only_once_the_others_serve() {
    let cases: &[(&[Phase], &[&str])] = &[
        (&[Old(9), Old(5)], &["pg-1"]),
        (&[Old(5), Old(9)], &["pg-0"]),
        (&[Old(7), Old(5), Old(9)], &["pg-1"]),
        (&[Old(9)], &["pg-0"]),
        (&[Old(9), Absent], &[]),
        (&[Old(9), Starting], &[]),
        (&[Old(9), LoggedIn], &[]),
        (&[Old(9), Added], &[]),
        (&[Old(9), JustReady], &[]),
        (&[Old(9), Serving], &["pg-0"]),
        (&[Serving, Serving], &[]),
        // A broken Pod goes ahead of one that works, and does not wait for a Pod that waits for it.
        (&[OldUnready, Old(5)], &["pg-0"]),
        (&[OldUnready, Absent], &["pg-0"]),
        (&[Absent, OldUnready], &[]),
        (&[Starting, OldUnready], &[]),
    ];
    for (phases, expected) in cases {
        let plan = rollout_plan(&in_phases(phases));
        assert_eq!(deleted(&plan), *expected, "{phases:?}");
        assert_eq!(plan.recheck.is_some(), phases.contains(&JustReady), "{phases:?}");
    }
}

#[test]
fn an_added_replica_advertises_a_name_whose_holder_is_suspended() {
    let cluster = with_group("ingress", 1);
    cluster.apply(Kind::SERVICE, "shop/s", super::cluster::exposed("x", Some("pg")));
    cluster.set_endpoint("shop/s", true);
    cluster.settle();
    let suspended = json!({ tailkeeper_api::annotations::SUSPEND: "true" });
    cluster.apply(Kind::SERVICE, "shop/s", json!({ "metadata": { "annotations": suspended } }));
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
    cluster.settle();

    let config = cluster.get(Kind::SECRET, "pg-1-config").unwrap().body::<Secret>().unwrap();
    let advertised = tailkeeper_tailscale::proxy::Config::stored_field(&config.data, "/AdvertiseServices");
    assert_eq!(advertised, Some(json!(["svc:x"])));
}

#[test]
fn a_gate_opens_once_its_pod_serves_all_that_another_does() {
    // The gated Pod is the last.
    let cases: &[(&[Phase], bool)] = &[
        (&[Serving, Starting], false),
        (&[Serving, LoggedIn], false),
        (&[Serving, Added], false),
        (&[Serving, JustReady], false),
        (&[Serving, Serving], true),
        (&[Absent, Starting], false),
        // No replica can serve the name.
        (&[LoggedIn, LoggedIn], true),
        // The group has nothing to serve.
        (&[Added], true),
    ];
    for (phases, opens) in cases {
        let cluster = in_phases(phases);
        let gates = workload(&cluster)["spec"]["template"]["spec"]["readinessGates"].take();
        cluster.apply(Kind::POD, &format!("pg-{}", phases.len() - 1), json!({ "spec": { "readinessGates": gates } }));
        cluster.run_task("the serving gate of Pod ");
        let pod = cluster.get(Kind::POD, &format!("pg-{}", phases.len() - 1)).unwrap();
        assert_eq!(pod.status::<Value>().to_string().contains(GATE), *opens, "{phases:?}");
    }
}

#[test]
fn a_pause_of_an_earlier_release_ends_without_handing_the_rollout_to_kubernetes() {
    let cluster = with_group("ingress", 2);
    let metadata = json!({ "annotations": { ORIGINAL_MIN_READY_SECONDS: "2" } });
    let strategy = json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 0 } });
    let spec = json!({ "minReadySeconds": 30 * 86_400, "updateStrategy": strategy });
    cluster.apply(SET, "pg", json!({ "metadata": metadata, "spec": spec }));
    cluster.run_task(TASK.title);
    let workload = workload(&cluster);
    assert_eq!(workload["spec"]["minReadySeconds"], 2);
    assert_eq!(workload["spec"]["updateStrategy"], json!({ "type": "OnDelete" }));
    assert!(workload["metadata"]["annotations"][ORIGINAL_MIN_READY_SECONDS].is_null());
}

#[test]
fn a_partition_is_left_to_the_person_who_set_it() {
    let cluster = in_phases(&[Old(9), Serving]);
    let strategy = json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 1 } });
    cluster.apply(SET, "pg", json!({ "spec": { "updateStrategy": strategy } }));
    observe(&cluster, "new");
    cluster.drain();
    assert_eq!(workload(&cluster)["spec"]["updateStrategy"], strategy);
    assert!(cluster.get(Kind::POD, "pg-0").is_some());
}

/// Has the controller see the template as this revision, and give that to the Pods that it makes.
fn run_revision(cluster: &TestCluster, revision: &str) {
    observe(cluster, revision);
    loop {
        cluster.drain();
        let has_acted = cluster.run_pods();
        for pod in cluster.names(Kind::POD) {
            if cluster.get(Kind::POD, &pod).unwrap().meta.label(REVISION_LABEL).is_none() {
                cluster.apply(Kind::POD, &pod, json!({ "metadata": { "labels": { REVISION_LABEL: revision } } }));
            }
        }
        if !has_acted {
            return;
        }
    }
}

fn scale(cluster: &TestCluster, replicas: u32) {
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "replicas": replicas } }));
    cluster.drain();
}

fn uids(cluster: &TestCluster) -> [String; 2] {
    ["pg-0", "pg-1"].map(|pod| cluster.get(Kind::POD, pod).unwrap().meta.uid.clone())
}

/// An egress group of two whose Pods have the revision `first`.
fn running_group() -> TestCluster {
    let cluster = with_group("egress", 2);
    run_revision(&cluster, "first");
    cluster
}

#[test]
fn scaling_keeps_the_pods_and_an_inherited_template() {
    for is_inherited in [false, true] {
        let cluster = running_group();
        if is_inherited {
            let metadata = json!({ "annotations": { ANNOTATION: null } });
            let template = json!({ "spec": { "readinessGates": null } });
            cluster.apply(SET, "pg", json!({ "metadata": metadata, "spec": { "template": template } }));
            cluster.drain();
            run_revision(&cluster, "first");
        }
        let before = uids(&cluster);
        for replicas in [3, 12, 2] {
            scale(&cluster, replicas);
            let revision = format!("of-{replicas}");
            run_revision(&cluster, &revision);

            let template = workload(&cluster)["spec"]["template"].take();
            assert_eq!(config_volumes::count(&template), replicas as usize);
            assert_eq!(template["spec"]["readinessGates"].is_null(), is_inherited);
            assert_eq!(uids(&cluster), before);
            assert_eq!(cluster.get(Kind::POD, "pg-0").unwrap().meta.label(REVISION_LABEL), Some(revision.as_str()));
        }
    }
}

#[test]
fn a_real_change_reaches_every_pod_although_it_comes_with_a_scaling() {
    fn restart(cluster: &TestCluster) {
        let template = json!({ "metadata": { "annotations": { "kubectl.kubernetes.io/restartedAt": "now" } } });
        cluster.apply(SET, "pg", json!({ "metadata": { "generation": 1 }, "spec": { "template": template } }));
    }
    let changes: [fn(&TestCluster); 4] = [
        |cluster| {
            let spec = json!({ "statefulSet": { "pod": { "labels": { "team": "net" } } } });
            cluster.apply(ProxyClass::KIND, "class", json!({ "spec": spec }));
            cluster.drain();
            cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "proxyClass": "class" } }));
            scale(cluster, 3);
        },
        |cluster| {
            scale(cluster, 3);
            restart(cluster);
        },
        |cluster| {
            restart(cluster);
            scale(cluster, 3);
            assert_eq!(workload(cluster)["spec"]["replicas"], 2, "scaled before the restart's revision was known");
            observe(cluster, "restarted");
            cluster.drain();
        },
        |cluster| {
            let metadata = json!({ "annotations": { ANNOTATION: null, REFRESH: "true" } });
            let template = json!({ "spec": { "readinessGates": null } });
            cluster.apply(SET, "pg", json!({ "metadata": metadata, "spec": { "template": template } }));
            observe(cluster, "first");
            scale(cluster, 3);
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let cluster = running_group();
        let before = uids(&cluster);
        change(&cluster);
        run_revision(&cluster, "second");
        assert_eq!(workload(&cluster)["spec"]["replicas"], 3, "change {index}");
        assert!(uids(&cluster).iter().all(|uid| !before.contains(uid)), "change {index}");
    }
}

#[test]
fn a_removed_replicas_config_stays_empty_while_a_pod_mounts_it() {
    let cluster = with_group("egress", 3);
    let config = || cluster.get(Kind::SECRET, "pg-2-config").map(|secret| secret.body::<Secret>().unwrap());
    let shrink = || {
        scale(&cluster, 2);
        observe(&cluster, "");
        cluster.settle();
    };
    shrink();
    assert_eq!(config().unwrap().data.keys().count(), 0);
    assert!(cluster.get(Kind::SECRET, "pg-2").is_none() && cluster.fresh_writes().is_empty());

    scale(&cluster, 3);
    assert!(Config::stored_key(&config().unwrap().data).is_some(), "a replica that comes back has no key");
    cluster.settle();

    shrink();
    for pod in ["pg-0", "pg-1"] {
        assert!(config().is_some());
        cluster.delete(Kind::POD, pod);
        cluster.settle();
    }
    assert!(config().is_none());
}
