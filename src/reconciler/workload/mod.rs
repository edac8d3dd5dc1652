//! The StatefulSet that runs a parent's proxies, and what goes with it.
//!
//! A Pod template must equal the official operator's to the last list position, or a take-over restarts the Pods.

mod budget;
mod class;
mod metrics;
pub mod pod;

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use serde_json::json;

pub use budget::disruption_budget;
pub use class::{Features, class_env};
pub use metrics::{MetricsTarget, metrics_children};

use super::{Child, Family, Step};
use crate::cache::{Index, Pod, StatefulSet, View};
use crate::cluster::Kind;
use crate::labels::Labels;
use crate::work::Subject;

pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Default)]
pub struct Workload {
    pub name: String,
    pub replicas: u32,
    pub selector: Labels,
    pub service_name: Option<String>,
    /// The StatefulSet's own, besides its family's.
    pub labels: Labels,
    pub annotations: Labels,
    pub template: PodTemplateSpec,
}

impl Workload {
    pub fn pod(&mut self) -> &mut PodSpec {
        self.template.spec.get_or_insert_default()
    }

    /// The proxy's container.
    pub fn main(&mut self) -> Option<&mut Container> {
        self.pod().containers.first_mut()
    }

    pub fn stateful_set(&self, family: &Family) -> Child {
        let mut labels = self.labels.clone();
        labels.extend(family.labels.clone());
        let child = family.child(Kind::StatefulSet, &self.name).with(json!({
            "metadata": { "labels": labels, "annotations": self.annotations },
            "spec": { "replicas": self.replicas, "template": self.template },
        }));
        child.initially(
            json!({ "spec": { "selector": { "matchLabels": self.selector }, "serviceName": self.service_name } }),
        )
    }
}

/// Deletes Pods that cannot start on a template which has since been replaced.
///
/// A StatefulSet waits for such a Pod for ever, so without this a bad spec could not be rolled back.
pub(super) fn abandoned_pods(view: &View, parent: &Subject) -> impl Iterator<Item = Step> {
    let pods = view.members_of_kind::<Pod>(&Index::Pods(parent.clone()));
    let stuck = pods.filter(|pod| !pod.is_running() && !pod.is_ready() && !pod.meta().is_deleting());
    let abandoned = stuck.filter(|pod| {
        let workload = pod.meta().controller().and_then(|owner| view.local::<StatefulSet>(&owner.name));
        workload.is_some_and(|workload| {
            let latest = workload.status.update_revision.as_str();
            workload.status.observed_generation == workload.meta().generation
                && workload.spec.replaces_all_pods()
                && pod.meta().label(REVISION_LABEL).is_some_and(|revision| !latest.is_empty() && revision != latest)
        })
    });
    abandoned.map(|pod| Step::Delete(pod.object))
}
