//! The StatefulSet that runs a parent's proxies, and what goes with it.

pub mod account;
mod budget;
mod class;
pub mod files;
mod harden;
pub mod image;
pub mod inherit;
mod inputs;
mod metrics;
pub mod pod;
pub mod rbac;
pub mod static_endpoints;

pub use budget::disruption_budget;
pub use class::{ClassFeatures, DEBUG_VARIABLE, class_env};
pub use harden::{Hardening, HealthCheck};
pub use inputs::Inputs;
pub use metrics::{MetricsTarget, metrics_children};

use k8s_openapi::api::apps::v1::StatefulSetSpec;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_engine::{Child, ChildMeta, Kind, Labels};

use crate::apply::Step;
use crate::base::Subject;
use crate::cache::{Index, Pod, StatefulSet, View};

pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Default)]
pub struct Workload {
    pub name: String,
    pub replicas: u32,
    pub selector: Labels,
    pub service_name: Option<String>,
    /// The StatefulSet's own, besides those of every child.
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

    pub fn stateful_set(&self, child_meta: &ChildMeta) -> Child {
        let mut labels = self.labels.clone();
        labels.extend(child_meta.labels.clone());
        let metadata =
            ObjectMeta { labels: Some(labels), annotations: Some(self.annotations.clone()), ..Default::default() };
        let spec = StatefulSetSpec {
            replicas: self.replicas.try_into().ok(),
            template: self.template.clone(),
            selector: pod::selector(self.selector.clone()),
            service_name: self.service_name.clone(),
            ..Default::default()
        };
        let child = child_meta.child(Kind::STATEFUL_SET, &self.name).metadata(metadata);
        child.spec(spec).immutable(&["selector", "serviceName"])
    }
}

/// Deletes Pods that cannot start on a template which has since been replaced.
///
/// A StatefulSet waits for such a Pod for ever, so without this a bad spec could not be rolled back.
pub fn abandoned_pods(view: &View, parent: &Subject) -> impl Iterator<Item = Step> {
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
