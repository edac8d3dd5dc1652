//! The fields that we read from each kind. All else is dropped as an object comes in.

mod custom;
mod gateway;
mod pod;
mod role;
mod secret;
mod small;
mod workload;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tailkeeper_engine::{Decoded, Kind};

pub(crate) use custom::custom_kind;
pub use k8s_openapi::api::core::v1::Event;
pub use k8s_openapi::api::networking::v1::IngressClass;
pub use k8s_openapi::api::policy::v1::PodDisruptionBudget;
pub use pod::{OWN_CONTAINERS, Pod};
pub use role::Role;
pub use secret::{ConfigMap, Secret};
pub use small::{EndpointSlice, Node};
pub use workload::{Deployment, StatefulSet};

/// What the cache keeps of one kind, besides metadata.
pub trait Body: DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;

    /// Drops what is parsed but never read.
    fn trim(&mut self) {}

    fn decode(json: &str) -> Decoded {
        let mut body: Self = serde_json::from_str(json).map_err(|_| {
            // Only the path: the parser's own text quotes the value.
            let traced = serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_str(json));
            let field = traced.err().map(|error| error.path().to_string()).unwrap_or_default();
            format!("{field}: the value does not fit the field; correct it or remove it")
        })?;
        body.trim();
        Ok(Arc::new(body))
    }
}

macro_rules! bodies {
    ($($body:ty: $kind:ident),*) => {
        $(impl Body for $body {
            const KIND: Kind = Kind::$kind;
        })*
    };
}

bodies!(
    ConfigMap: CONFIG_MAP, Deployment: DEPLOYMENT, PodDisruptionBudget: DISRUPTION_BUDGET, EndpointSlice: ENDPOINT_SLICE,
    Event: EVENT, tailkeeper_api::Ingress: INGRESS, IngressClass: INGRESS_CLASS, Node: NODE, Pod: POD,
    Role: ROLE, Secret: SECRET,
    tailkeeper_api::Service: SERVICE, StatefulSet: STATEFUL_SET
);

/// Reads `null` as the default value.
fn or_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(field: D) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}
