//! The cluster goes back in time, comes back from a backup, or loses the operator's namespace.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, TailnetState};

use super::rig::{API_RESTARTS, Rig};
use super::scenarios::{PARTNER_LOGIN, STAGES, Stage, named_in};
use crate::harness::operator;

#[derive(Clone, Copy, Debug)]
enum Disaster {
    /// etcd is put back to before a deletion, or to before a creation.
    Etcd {
        before: Stage,
        moves_revision_on: bool,
    },
    Backup(Order),
    /// All that is in the operator's namespace is lost for good.
    Namespace,
}

#[derive(Clone, Copy, Debug)]
enum Order {
    ParentsFirst,
    ChildrenFirst,
    Random,
}

const DISASTERS: [Disaster; 8] = [
    Disaster::Backup(Order::ParentsFirst),
    Disaster::Backup(Order::ChildrenFirst),
    Disaster::Backup(Order::Random),
    Disaster::Namespace,
    Disaster::Etcd { before: Stage::Deleted, moves_revision_on: false },
    Disaster::Etcd { before: Stage::Deleted, moves_revision_on: true },
    Disaster::Etcd { before: Stage::Created, moves_revision_on: false },
    Disaster::Etcd { before: Stage::Created, moves_revision_on: true },
];

#[test]
fn a_restore_costs_no_identity_that_the_backup_has_and_leaks_none() {
    let mut rig = Rig::start("restores");
    rig.cast_scenarios(3);
    rig.record_baseline(&STAGES);
    rig.checks_history = false;
    for disaster in rig.scope.pick(1, DISASTERS) {
        let label = format!("{disaster:?}");
        match disaster {
            Disaster::Etcd { before, moves_revision_on } => turn_back(&mut rig, &label, before, moves_revision_on),
            Disaster::Backup(order) => restore(&mut rig, &label, order),
            Disaster::Namespace => lose_namespace(&mut rig, &label),
        }
        rig.go_to(&label, Stage::Deleted);
        rig.count("restores", 1);
    }
    rig.finish();
}

fn turn_back(rig: &mut Rig, label: &str, before: Stage, moves_revision_on: bool) {
    let earlier = if before == Stage::Created { Stage::Deleted } else { Stage::Created };
    rig.go_to(label, earlier);
    rig.w.must("save etcd", rig.w.save_etcd());
    rig.go_to(label, before);
    rig.w.must("restore etcd", rig.w.restore_etcd(moves_revision_on));
    rig.count(API_RESTARTS, 1);
    rig.assume(earlier);
    if earlier == Stage::Deleted {
        clean_up_by_hand(rig);
    }
    rig.converge(&format!("{label}, restored"), &rig.names(), &mut ());
}

/// The restored cluster knows nothing of what was made since. Only a Tailscale Service bears a sign of its owner.
fn clean_up_by_hand(rig: &mut Rig) {
    let ours = |tailnet: &TailnetState| {
        Vec::from_iter(tailnet.devices.values().filter(|it| named_in(&it.hostname).is_some()).cloned())
    };
    let before = ours(&rig.w.wait_tailnet(|tailnet| ours(tailnet).iter().all(|device| !device.online)));
    let listed = rig.command(&["orphans", "--delete", "--yes"]).success();
    let now = rig.w.tailnet().state();
    assert_eq!((&ours(&now), now.services.len()), (&before, 0), "{listed}");
    assert!(before.iter().filter(|it| it.tags == ["tag:k8s"]).all(|it| listed.contains(&it.id)), "{listed}");
    for tailnet in rig.tailnets() {
        tailnet.edit(|state| state.devices.retain(|_, device| named_in(&device.hostname).is_none()));
    }
}

/// All that the scenarios have but their proxies' Pods, and what the installation keeps for itself.
fn stored(rig: &Rig) -> Vec<Value> {
    let own =
        [("Secret", "tailkeeper-seal"), ("ConfigMap", "tailkeeper-owner")].map(|(kind, name)| rig.w.get(kind, name));
    let objects = rig.snapshot().objects.into_iter().map(|(_, object)| object).chain(own);
    objects.filter(|it| !(it["kind"] == "Pod" && is_child(it))).collect()
}

fn is_child(object: &Value) -> bool {
    object.namespace() == NAMESPACE && object.name() != PARTNER_LOGIN
}

/// Stops the operator, and takes the objects away.
fn wipe<'a>(rig: &Rig, objects: impl Iterator<Item = &'a Value> + Clone) {
    let w = &rig.w;
    w.must("stop the operator", w.operator().stop());
    // The workloads go first, or a proxy would make its Secret again.
    let is_workload = |it: &Value| ["StatefulSet", "Deployment"].contains(&it["kind"].text());
    for workloads in [true, false] {
        for object in objects.clone().filter(|it| is_workload(it) == workloads) {
            let (kind, name) = (object["kind"].text(), object.key());
            w.cluster().patch(kind, &name, &json!({ "metadata": { "finalizers": null } })).ok();
            w.must("delete", w.cluster().delete(kind, &name));
            w.wait_gone(kind, &name);
        }
        w.wait_list("Pod", "", |pods| pods.iter().all(|pod| !is_child(pod) || pod.name().starts_with("tailkeeper")));
    }
}

fn start_operator(rig: &mut Rig, restore_wait_seconds: &str) {
    rig.w.replace_operator(&operator().env("TAILKEEPER_RESTORE_WAIT_SECONDS", restore_wait_seconds));
    rig.w.wait_exists("Secret", "tailkeeper-seal");
}

/// The addresses of every Tailscale Service.
fn services(rig: &Rig) -> BTreeSet<String> {
    let all = rig.tailnets().into_iter().flat_map(|tailnet| tailnet.state().services);
    all.map(|(name, service)| format!("{name} {}", service["addrs"])).collect()
}

fn identities(rig: &Rig) -> BTreeSet<String> {
    let devices = rig.tailnets().into_iter().flat_map(|tailnet| tailnet.state().devices.into_values());
    let certificates = rig.w.list("Secret", "tailscale.com/secret-type=certs");
    let certificates = certificates.iter().map(|it| format!("{} {:?}", it.name(), it.data("tls.crt")));
    devices.map(|it| format!("{} {} {}", it.name, it.id, it.online)).chain(certificates).chain(services(rig)).collect()
}

/// Objects get new UIDs, keep their stale owner references, and are skipped where one of that name exists.
fn restore(rig: &mut Rig, label: &str, order: Order) {
    rig.go_to(label, Stage::Created);
    let (mut backup, before) = (stored(rig), identities(rig));
    wipe(rig, backup.iter());
    start_operator(rig, "600");
    rig.scope.random.shuffle(&mut backup);
    let is_early = |(place, object): &(usize, &Value)| match order {
        Order::ParentsFirst => !is_child(object),
        Order::ChildrenFirst => is_child(object),
        Order::Random => place % 2 == 0,
    };
    // A relay that starts without its state Secret makes an empty one, which no operator can prevent.
    let is_relay = |it: &Value| it["kind"] == "StatefulSet" && it.name().starts_with("peerrelay-");
    backup.sort_by_key(is_relay);
    let halves: (Vec<_>, Vec<_>) = backup.iter().enumerate().partition(|it| is_early(it) && !is_relay(it.1));
    for half in [halves.0, halves.1] {
        for (_, object) in half {
            let mut object = object.clone();
            object["metadata"]["resourceVersion"].take();
            let created =
                rig.w.cluster().create(&object).map(drop).or_else(|it| if it.code == 409 { Ok(()) } else { Err(it) });
            rig.w.must(format_args!("restore {}", object.key()), created);
        }
        rig.w.settle("fx");
    }
    rig.rest(Stage::Created);
    assert_eq!(identities(rig), before, "{label}");
}

/// Every proxy comes back under its own name, and its former device goes.
fn lose_namespace(rig: &mut Rig, label: &str) {
    rig.go_to(label, Stage::Created);
    let (lost, before) = (stored(rig), services(rig));
    wipe(rig, lost.iter().filter(|it| is_child(it)));
    delete_devices_of_tenants(rig, &lost);
    start_operator(rig, "2");
    rig.converge(&format!("{label}, made anew"), &rig.names(), &mut ());
    assert_eq!(services(rig), before, "{label}");
}

/// What the manual asks of the administrator: without the seal's key, nothing proves the records on Ingresses and Services.
fn delete_devices_of_tenants(rig: &Rig, objects: &[Value]) {
    for object in objects {
        if ["Ingress", "Service"].contains(&object["kind"].text()) {
            let record = object["metadata"]["annotations"]["tailkeeper.dev/devices"].text();
            rig.w.tailnet().edit(|state| state.devices.retain(|_, device| !record.contains(&device.id)));
        }
    }
}
