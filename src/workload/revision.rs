//! Pods that run an earlier revision of their StatefulSet's template.

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Cached;

use super::REVISION_LABEL;
use crate::apply::Step;
use crate::base::Subject;
use crate::cache::{Body, Index, ObjectExt, Pod, StatefulSet, View};

/// Whether the Pod is known to be from another template than the StatefulSet's latest.
pub fn has_old_revision(pod: &Cached<Pod>, workload: &StatefulSet) -> bool {
    let latest = workload.status.update_revision.as_str();
    let Some(revision) = pod.meta().label(REVISION_LABEL) else {
        return false;
    };
    !latest.is_empty() && revision != latest
}

/// Whether the StatefulSet's controller has seen its latest spec, so that the revision in its status is that spec's.
pub fn is_status_current(workload: &Cached<StatefulSet>) -> bool {
    workload.status.observed_generation == workload.meta().generation
}

/// Deletes Pods that cannot start on a template which has since been replaced.
///
/// A StatefulSet waits for such a Pod for ever, so without this a bad spec could not be rolled back.
pub fn abandoned_pods(view: &View, parent: &Subject) -> impl Iterator<Item = Step> {
    let pods = view.members_of_kind::<Pod>(&Index::Pods(parent.clone()));
    pods.filter(|pod| is_abandoned(view, pod)).map(|pod| Step::Delete(pod.object))
}

fn is_abandoned(view: &View, pod: &Cached<Pod>) -> bool {
    if pod.is_running() || pod.is_ready() || pod.meta().is_deleting() {
        return false;
    }
    let Some(workload) = pod.meta().controller().and_then(|owner| view.local::<StatefulSet>(&owner.name)) else {
        return false;
    };
    // On a group, `OnDelete` is our own choice. Elsewhere it is a person's, who holds Pods back.
    let is_rolled_by_us = workload.spec.updates_on_delete() && pod.object.parent(ProxyGroup::KIND).is_some();
    let replaces_all_pods = is_rolled_by_us || workload.spec.replaces_all_pods();
    is_status_current(&workload) && replaces_all_pods && has_old_revision(pod, &workload)
}
