//! Replaces a group's Pods before a certificate that they may still hold expires.
//!
//! A replica after the first looks for renewed certificates only by listing every Secret, which it may not do.
//! The first replica reads a renewed certificate at once. But unless it has renewed that itself, it keeps the former's
//! renewal date, and from then on orders one from Let's Encrypt at each handshake. So for an own domain it is replaced too.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, IndexKey, Kind, Object, clock};

use super::copies::{self, recheck_at};
use super::held_certificates::{self, caching_replicas};
use super::serving::Serving;
use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::{Settings, count, labels, warning};
use crate::cache::{ConfigMap, ObjectExt, Pod, Secret, View};
use crate::group::certificates::{Copies, is_copy};
use crate::records::certificates::{self, HeldCertificates};
use crate::records::{Record, devices};
use crate::status::{Replica, Replicas, tailnet_faults};

pub const TASK: Task = Task {
    title: "the certificates of ProxyGroup ",
    category: "Certificates",
    instances: Instances::each::<ProxyGroup>(),
    skips_suspended: true,
    plan,
};

/// A Pod is restarted in the last of this many parts of a certificate's lifetime: the last week of 90 days.
const LIFETIME_PARTS: i32 = 12;
/// A Pod that may hold more former certificates than this is restarted early, so that the record fits its ConfigMap.
const MAX_FORMER_CERTIFICATES: usize = 3000;

/// The index of the certificate Secrets of the group with this name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct CertificateSecrets(String);

impl IndexKey for CertificateSecrets {}

/// Indexes the object under its group, if it is a certificate Secret.
pub fn index_certificate_secret(object: &mut Object, _: &Settings) {
    let is_certificate =
        object.kind == Kind::SECRET && object.owner().is_some() && object.meta.label(labels::DOMAIN).is_some();
    if is_certificate && let Some(group) = object.meta.label(labels::PROXY_GROUP) {
        let group = group.to_owned();
        if is_copy(object) {
            object.add_to([Copies(group.clone())]);
        }
        object.add_to([CertificateSecrets(group)]);
    }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let group = view.spec::<ProxyGroup>(name)?;
    let config_map = view.local::<ConfigMap>(&HeldCertificates::config_map_name(name));
    let secrets: Vec<_> = view.batched(|| view.members_of_kind::<Secret>(&CertificateSecrets(name.into()))).collect();
    if group.meta().is_deleting() || (secrets.is_empty() && config_map.is_none()) {
        return Some(Plan::default());
    }
    let replicas = view.batched(|| Replicas::observe(view, &group.object, name, count(group.replicas())));
    if replicas.all.len() < 2 && group.certificate_secrets().is_empty() {
        // The first replica reads its certificates at each handshake, so it needs no record.
        let mut plan = Plan::of(config_map.map(|config_map| Step::Delete(config_map.object)));
        plan.absorb(copies::plan(view, &group));
        return Some(plan);
    }

    let previous = config_map.as_ref().map(read_record);
    let record = held_certificates::updated(previous.as_deref(), &secrets, &replicas, clock::now());
    let mut plan = store_record(view, &group, &record);
    if config_map.is_some() {
        for pod in caching_replicas(&replicas).filter_map(|replica| replica.pod.as_ref()) {
            plan.add(held_certificates::mark_recorded(pod));
        }
    }

    // All copies are renewed first, so that one restart serves for all.
    let copies = copies::plan(view, &group);
    if copies.steps().next().is_none() {
        plan.absorb(next_restart(view, &group, &replicas, &record));
    }
    plan.absorb(copies);
    Some(plan)
}

/// Restarts one Pod if that is due and safe. The first replica goes last, as it serves the renewed certificates already.
fn next_restart(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas, record: &HeldCertificates) -> Plan {
    let now = clock::now();
    let mut plan = Plan::default();
    for replica in caching_replicas(replicas).chain(replicas.all.first()) {
        let Some(pod) = &replica.pod else { continue };
        let Some(restart_at) = restart_time(record, replica, pod) else { continue };
        if restart_at > now {
            recheck_at(&mut plan, restart_at, now);
        } else if is_safe_to_restart(view, group, replicas, replica) {
            plan.add(restart(group, pod));
            break;
        }
    }
    plan
}

/// A record that cannot be read counts as empty.
fn read_record(config_map: &Cached<ConfigMap>) -> Arc<HeldCertificates> {
    HeldCertificates::in_file(&config_map.object).unwrap_or_default()
}

fn store_record(view: &View, group: &Cached<ProxyGroup>, record: &HeldCertificates) -> Plan {
    // The ConfigMap is deleted with the group, but is none of the children that the group's own pass prunes.
    let mut owner = group.object.as_owner();
    owner["controller"] = false.into();
    let fields = json!({
        "metadata": { "ownerReferences": [owner] },
        "data": { certificates::KEY: json!(record).to_string() },
    });
    let name = HeldCertificates::config_map_name(group.name());
    let config_map = labels::record(certificates::TYPE).child(Kind::CONFIG_MAP, name).with(fields);

    match apply(view, &TASK.on(group.name()), [config_map.adoptable()]) {
        Ok(steps) => Plan::of(steps),
        Err(problem) => Plan::from(problem),
    }
}

/// When the Pod must be restarted. `None` unless a new one would get another certificate than it may hold.
fn restart_time(record: &HeldCertificates, replica: &Replica, pod: &Cached<Pod>) -> Option<Timestamp> {
    let created = pod.meta().creation_timestamp?;
    let mut held_count = 0;
    let mut deadlines = Vec::new();
    for (key, certificates) in &record.former {
        let is_own_domain = HeldCertificates::is_own_domain(key);
        if replica.ordinal == 0 && !is_own_domain {
            continue;
        }
        for held in certificates.iter().filter(|former| created <= former.newest_pod) {
            held_count += 1;
            let Some(stored) = record.stored.get(key) else { continue };
            if is_own_domain && *stored != held.validity {
                // Its key may have been replaced for a reason, so that is due at once.
                deadlines.push(created);
            } else if stored.end > held.validity.end {
                deadlines.push(held.validity.last_part(LIFETIME_PARTS));
            }
        }
    }

    if held_count > MAX_FORMER_CERTIFICATES {
        // That is in the past, so the restart is due at once.
        return Some(created);
    }
    deadlines.into_iter().min()
}

/// Whether no Pod is stopping, and each replica before this one serves all that it does. The first waits for all.
fn is_safe_to_restart(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas, replica: &Replica) -> bool {
    let mut pods = replicas.all.iter().filter_map(|replica| replica.pod.as_ref());
    if pods.any(|pod| pod.meta().is_deleting()) {
        return false;
    }

    // The rollout may be stopping another Pod at this moment.
    let is_rolled_by_us = replicas.workload.as_ref().is_some_and(|workload| workload.spec.updates_on_delete());
    if is_rolled_by_us && replicas.is_rolling() {
        return false;
    }

    let tailnet = devices::tailnet_of(&group.object);
    let serving = Serving::of(view, group);
    let services = serving.served_by(view, replica);
    let must_serve = |other: &&Replica| other.ordinal < replica.ordinal || (replica.ordinal == 0 && other.ordinal > 0);
    replicas.all.iter().filter(must_serve).all(|other| {
        other.is_logged_in()
            && other.pod.as_ref().is_some_and(|pod| pod.is_ready())
            && tailnet_faults::of_device(view, &tailnet, other).is_none()
            && services.is_subset(&serving.served_by(view, other))
    })
}

fn restart(group: &Cached<ProxyGroup>, pod: &Cached<Pod>) -> [Step; 2] {
    let message = format!("restarted Pod {}, so that it serves the renewed certificates", pod.name());
    [Step::Delete(pod.object.clone()), Step::Warn(group.object.clone(), warning("ProxyRestarted", message))]
}
