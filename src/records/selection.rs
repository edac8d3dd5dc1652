//! The record of why an Ingress or Service was ours when it was last served.

use serde::{Deserialize, Serialize};
use tailkeeper_api::{Ingress, Service, ServiceMode};
use tailkeeper_engine::Object;

/// Why an Ingress or Service is ours.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Selection {
    IngressClass(String),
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
        if service.mode(false) != ServiceMode::NotOurs {
            return Some(Self::Itself);
        }
        service.is_load_balancer(true).then_some(Self::DefaultLoadBalancer)
    }
}
