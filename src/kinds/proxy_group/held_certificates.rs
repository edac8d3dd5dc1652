//! Keeps the record of the certificates that a group's Pods may still hold in memory.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_engine::{Cached, Meta};
use tailkeeper_tailscale::proxy::certificate::Validity;

use crate::apply::Step;
use crate::cache::{Pod, Secret};
use crate::records::certificates::{FormerCertificate, HeldCertificates};
use crate::status::{Replica, Replicas};

/// How long after its start a certificate may not have reached every replica. One that may list Secrets does so daily,
/// and a certificate's start is set back by an hour.
const RELOAD_DELAY: SignedDuration = SignedDuration::from_hours(25);
/// The annotation on a Pod that the record has covered. It tells a lost record from a take-over, which has none yet.
const RECORDED: &str = "tailkeeper.dev/certificates-recorded";

/// The replicas that read a certificate once and keep it: all but the first.
pub fn caching_replicas(replicas: &Replicas) -> impl Iterator<Item = &Replica> {
    replicas.all.iter().skip(1)
}

/// The step that marks a Pod as covered by the record, unless it is marked already.
pub fn mark_recorded(pod: &Cached<Pod>) -> Option<Step> {
    if is_recorded(pod) {
        return None;
    }
    Some(Step::Annotate(pod.object.clone(), json!({ RECORDED: "true" })))
}

fn is_recorded(pod: &Cached<Pod>) -> bool {
    pod.meta().annotation(RECORDED).is_some()
}

/// The record as it should be, given the `previous` one and the group's certificate Secrets as they are now.
pub fn updated(
    previous: Option<&HeldCertificates>,
    secrets: &[Cached<Secret>],
    replicas: &Replicas,
    now: Timestamp,
) -> HeldCertificates {
    let pods: Vec<&Cached<Pod>> = caching_replicas(replicas).filter_map(|replica| replica.pod.as_ref()).collect();
    let record_was_lost = previous.is_none() && pods.iter().any(|pod| is_recorded(pod));
    let none = HeldCertificates::default();
    let previously_stored = &previous.unwrap_or(&none).stored;
    let mut former = previous.unwrap_or(&none).former.clone();

    let mut stored = BTreeMap::new();
    for secret in secrets {
        let Some(validity) = secret.certificate() else { continue };
        let name = HeldCertificates::key(secret.meta());
        let may_have_missed_renewal = record_was_lost || now.duration_since(validity.start) <= RELOAD_DELAY;
        if !previously_stored.contains_key(name)
            && may_have_missed_renewal
            && let Some(predecessor) = guess_predecessor(secret.meta(), validity)
        {
            former.entry(name.to_owned()).or_default().push(predecessor);
        }
        stored.insert(name.to_owned(), validity);
    }

    // The first replica remembers nothing of a certificate that it renews itself.
    let all_pods: Vec<&Cached<Pod>> = replicas.all.iter().filter_map(|replica| replica.pod.as_ref()).collect();
    let (of_all, of_caching) = (CreationTimes::of(&all_pods), CreationTimes::of(&pods));
    let holders =
        |name: &str| if HeldCertificates::is_own_domain(name) { of_all.as_ref() } else { of_caching.as_ref() };

    // The certificate of a deleted name counts too, as the name may come back.
    for (name, validity) in previously_stored {
        if stored.get(name) != Some(validity)
            && let Some(created) = holders(name)
        {
            let held = FormerCertificate { validity: *validity, newest_pod: created.newest };
            former.entry(name.clone()).or_default().push(held);
        }
    }
    former.retain(|name, certificates| {
        let Some(created) = holders(name) else { return false };
        forget_unheld(certificates, created);
        !certificates.is_empty()
    });
    HeldCertificates { stored, former }
}

/// When the oldest and the newest of some Pods were created.
struct CreationTimes {
    oldest: Timestamp,
    newest: Timestamp,
}

impl CreationTimes {
    fn of(pods: &[&Cached<Pod>]) -> Option<Self> {
        let times = pods.iter().filter_map(|pod| pod.meta().creation_timestamp);
        Some(Self { oldest: times.clone().min()?, newest: times.max()? })
    }
}

/// Drops the former certificates that no running Pod is old enough to hold.
fn forget_unheld(certificates: &mut Vec<FormerCertificate>, pods: &CreationTimes) {
    for certificate in certificates.iter_mut() {
        // A Pod that has yet to be created will read the current certificate.
        certificate.newest_pod = certificate.newest_pod.min(pods.newest);
    }
    certificates.retain(|certificate| certificate.newest_pod >= pods.oldest);
}

/// The certificate that the Secret had before the `current` one, where no record has seen it.
fn guess_predecessor(secret: &Meta, current: Validity) -> Option<FormerCertificate> {
    let lifetime = current.lifetime();
    let secret_age_at_issue = current.start.duration_since(secret.creation_timestamp?);
    let is_first_certificate = secret_age_at_issue <= lifetime / 3;
    if is_first_certificate {
        return None;
    }

    // It had a third of its lifetime left if the renewal was on time. A quarter allows for a late one.
    let end = current.start.checked_add(lifetime / 4).ok()?;
    let start = end.checked_sub(lifetime).ok()?;
    let newest_pod = current.start.checked_add(RELOAD_DELAY).ok()?;
    Some(FormerCertificate { validity: Validity { start, end }, newest_pod })
}
