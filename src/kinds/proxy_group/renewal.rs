//! Replaces a group's Pods before a certificate that they may still hold expires.
//!
//! A replica after the first looks for renewed certificates only by listing every Secret, which it may not do.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, IndexKey, Kind, Meta, Object};
use tailkeeper_tailscale::proxy::certificate::Validity;

use super::rollout;
use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::{Problem, Settings, count, labels, warning};
use crate::cache::{ConfigMap, ObjectExt, Pod, Secret, View};
use crate::records::Record;
use crate::records::certificates::{self, FormerCertificate, HeldCertificates};
use crate::records::devices;
use crate::status::{Replica, Replicas, tailnet_faults};

pub const TASK: Task = Task {
    title: "the certificates of ProxyGroup ",
    category: "Certificates",
    instances: Instances::each::<ProxyGroup>(),
    skips_suspended: true,
    plan,
};

/// A Pod goes when a twelfth of a certificate's lifetime is left, which is a week of 90 days.
const PARTS: i32 = 12;
/// With more former certificates than this, Pods go early, so that the record fits its ConfigMap.
const MOST_FORMER: usize = 3000;
/// A replica that may list Secrets does so daily, and a certificate's start is set back by an hour.
const RELOAD: SignedDuration = SignedDuration::from_hours(25);
/// On a Pod that the record has covered. If the record is lost, this tells that from a take-over.
const RECORDED: &str = "tailkeeper.dev/certificates-recorded";
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

/// The certificate Secrets of a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Certificates(String);

impl IndexKey for Certificates {}

pub fn index(object: &mut Object, _: &Settings) {
    if object.kind == Kind::SECRET && object.owner().is_some() && object.meta.label(labels::DOMAIN).is_some() {
        object.add_to(object.meta.label(labels::PROXY_GROUP).map(|group| Certificates(group.into())));
    }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let group = view.spec::<ProxyGroup>(name)?;
    let config_map = view.local::<ConfigMap>(&HeldCertificates::config_map_name(name));
    let secrets = Vec::from_iter(view.batched(|| view.members_of_kind::<Secret>(&Certificates(name.into()))));
    if group.meta().is_deleting() || (secrets.is_empty() && config_map.is_none()) {
        return Some(Plan::default());
    }
    let replicas = view.batched(|| Replicas::observe(view, &group.object, name, count(group.replicas())));
    if replicas.all.len() < 2 {
        return Some(Plan::of(config_map.map(|it| Step::Delete(it.object))));
    }

    let now = Timestamp::now();
    let earlier =
        config_map.as_ref().map(|it| HeldCertificates::in_file(&it.object).as_deref().cloned().unwrap_or_default());
    let record = updated(earlier, &secrets, &replicas, now);
    let mut plan = store(view, &group, &record).map_or_else(Plan::from, Plan::of);
    for replica in &replicas.all[1..] {
        let Some(pod) = &replica.pod else { continue };
        if config_map.is_some() && pod.meta().annotation(RECORDED).is_none() {
            plan.add([Step::Annotate(pod.object.clone(), json!({ RECORDED: "true" }))]);
        }
        let Some(due) = due(&record, pod) else { continue };
        if due > now {
            plan.recheck_within(due.duration_since(now).unsigned_abs().min(LONGEST_TIMER));
        } else if can_be_spared(view, &group, &replicas, replica) {
            let message = format_args!("restarted Pod {}, so that it serves the renewed certificates", pod.name());
            let event = Step::Warn(group.object.clone(), warning("ProxyRestarted", message));
            plan.add([Step::Delete(pod.object.clone()), event]);
            break;
        }
    }
    Some(plan)
}

fn updated(
    earlier: Option<HeldCertificates>,
    secrets: &[Cached<Secret>],
    replicas: &Replicas,
    now: Timestamp,
) -> HeldCertificates {
    let readers = Vec::from_iter(replicas.all[1..].iter().filter_map(|replica| Some(replica.pod.as_ref()?.meta())));
    let was_lost = earlier.is_none() && readers.iter().any(|pod| pod.annotation(RECORDED).is_some());
    let HeldCertificates { stored: before, mut former } = earlier.unwrap_or_default();
    let mut stored = BTreeMap::new();
    for secret in secrets {
        let Some(validity) = secret.certificate() else { continue };
        let name = secret.name().split('.').next().unwrap_or_default().to_owned();
        let may_be_unseen = was_lost || now.duration_since(validity.start) <= RELOAD;
        if !before.contains_key(&name) && may_be_unseen {
            former.entry(name.clone()).or_default().extend(guess_predecessor(secret.meta(), validity));
        }
        stored.insert(name, validity);
    }

    let created = readers.iter().filter_map(|pod| pod.creation_timestamp);
    let (Some(oldest_pod), Some(newest_pod)) = (created.clone().min(), created.max()) else {
        return HeldCertificates { stored, former: BTreeMap::new() };
    };
    // That of a deleted name counts too, as the name may come back.
    for (name, validity) in before {
        if stored.get(&name) != Some(&validity) {
            former.entry(name).or_default().push(FormerCertificate { validity, newest_pod });
        }
    }
    for certificates in former.values_mut() {
        certificates.iter_mut().for_each(|it| it.newest_pod = it.newest_pod.min(newest_pod));
        certificates.retain(|it| it.newest_pod >= oldest_pod);
    }
    former.retain(|_, certificates| !certificates.is_empty());
    HeldCertificates { stored, former }
}

/// The certificate before this one, where no record has seen it.
fn guess_predecessor(secret: &Meta, current: Validity) -> Option<FormerCertificate> {
    let lifetime = current.lifetime();
    if current.start.duration_since(secret.creation_timestamp?) <= lifetime / 3 {
        return None;
    }
    // It had a third of its lifetime left if the renewal was on time.
    let end = current.start.checked_add(lifetime / 4).ok()?;
    let validity = Validity { start: end.checked_sub(lifetime).ok()?, end };
    Some(FormerCertificate { validity, newest_pod: current.start.checked_add(RELOAD).ok()? })
}

fn store(view: &View, group: &Cached<ProxyGroup>, record: &HeldCertificates) -> Result<Vec<Step>, Problem> {
    // It goes with the group, but is none of the children that the group's own pass prunes.
    let mut owner = group.object.as_owner();
    owner["controller"] = false.into();
    let fields =
        json!({ "metadata": { "ownerReferences": [owner] }, "data": { certificates::KEY: json!(record).to_string() } });
    let name = HeldCertificates::config_map_name(group.name());
    let config_map = labels::record(certificates::TYPE).child(Kind::CONFIG_MAP, name).with(fields);
    apply(view, &TASK.on(group.name()), [config_map.adoptable()])
}

/// When the Pod must go, if a new one would get a later certificate than it may hold.
fn due(record: &HeldCertificates, pod: &Cached<Pod>) -> Option<Timestamp> {
    let created = pod.meta().creation_timestamp?;
    let (mut held, mut times) = (0, Vec::new());
    for (name, certificates) in &record.former {
        for former in certificates.iter().filter(|former| created <= former.newest_pod) {
            held += 1;
            if record.stored.get(name).is_some_and(|stored| stored.end > former.validity.end) {
                times.push(former.validity.last_part(PARTS));
            }
        }
    }
    if held > MOST_FORMER { Some(created) } else { times.into_iter().min() }
}

/// Whether no Pod is stopping, and each replica before this one serves all that it does. So they go one by one.
fn can_be_spared(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas, replica: &Replica) -> bool {
    if replicas.all.iter().any(|it| it.pod.as_ref().is_some_and(|pod| pod.meta().is_deleting())) {
        return false;
    }
    let (tailnet, forwards) = (devices::tailnet_of(&group.object), rollout::forwards(view, group));
    let at_stake = rollout::served(view, replica, forwards.as_ref());
    replicas.all.iter().filter(|other| other.ordinal < replica.ordinal).all(|other| {
        other.is_logged_in()
            && other.pod.as_ref().is_some_and(|pod| pod.is_ready())
            && tailnet_faults::of_device(view, &tailnet, other).is_none()
            && at_stake.is_subset(&rollout::served(view, other, forwards.as_ref()))
    })
}
