//! The record of why an Ingress or Service was ours when it was last served.

use serde::{Deserialize, Serialize};
use tailkeeper_api::{Ingress, Service, ServiceMode};
use tailkeeper_engine::Object;

/// Why an Ingress or Service is ours.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Selection {
    /// An Ingress names this class.
    IngressClass(String),
    /// A load balancer Service names no class, and the operator is set to serve those.
    DefaultLoadBalancer,
    /// Its own annotations or load balancer class, whatever the settings.
    Itself,
}

impl Selection {
    /// What makes the object ours, or would under other settings.
    pub fn of(object: &Object) -> Option<Self> {
        if let Some(ingress) = object.body::<Ingress>() {
            return ingress.spec.ingress_class_name.clone().map(Self::IngressClass);
        }
        let service = object.body::<Service>()?;
        let is_ours_in_any_case = service.mode(false) != ServiceMode::NotOurs;
        if is_ours_in_any_case {
            return Some(Self::Itself);
        }
        let is_ours_as_default_load_balancer = service.is_load_balancer(true);
        if is_ours_as_default_load_balancer {
            return Some(Self::DefaultLoadBalancer);
        }
        None
    }
}
