//! The StatefulSet that runs a parent's proxies, and what goes with it.

pub mod account;
mod budget;
mod class;
pub mod config_volumes;
pub mod files;
mod harden;
pub mod image;
pub mod inherit;
mod inputs;
pub mod line;
mod metrics;
pub mod pod;
mod probes;
pub mod pull_secrets;
pub mod rbac;
pub mod readiness_gate;
mod revision;
mod running;
pub mod static_endpoints;

pub use budget::disruption_budget;
pub use class::{ClassFeatures, DEBUG_VARIABLE, class_env};
pub use harden::Hardening;
pub use inputs::Inputs;
pub use metrics::{MetricsTarget, metrics_children};
pub use probes::HealthCheck;
pub use revision::{abandoned_pods, has_old_revision, is_status_current};

use k8s_openapi::api::apps::v1::{StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_engine::{Child, ChildMeta, Kind, Labels};

/// The label in which the StatefulSet controller records the revision of a Pod's template.
pub const REVISION_LABEL: &str = "controller-revision-hash";

/// A StatefulSet while it is being put together.
#[derive(Default)]
pub struct Workload {
    pub name: String,
    pub replicas: u32,
    pub selector: Labels,
    pub service_name: Option<String>,
    /// The StatefulSet's own labels, besides those that every child has.
    pub labels: Labels,
    pub annotations: Labels,
    pub template: PodTemplateSpec,
    /// `None` leaves it as it is in the cluster.
    pub update_strategy: Option<StatefulSetUpdateStrategy>,
}

impl Workload {
    /// The spec of the Pod template.
    pub fn pod(&mut self) -> &mut PodSpec {
        self.template.spec.get_or_insert_default()
    }

    pub fn annotate_pods(&mut self, key: &str, value: &str) {
        let metadata = self.template.metadata.get_or_insert_default();
        metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
    }

    /// The proxy's container.
    pub fn main(&mut self) -> Option<&mut Container> {
        self.pod().containers.first_mut()
    }

    /// The finished StatefulSet, as a child to apply.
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
            update_strategy: self.update_strategy.clone(),
            ..Default::default()
        };
        let child = child_meta.child(Kind::STATEFUL_SET, &self.name).metadata(metadata);
        child.spec(spec).immutable(&["selector", "serviceName"])
    }
}
