//! The fields that we read from each kind. All else is dropped as an object comes in.

mod pod;
mod secret;
mod small;

use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tailkeeper_api as api;

pub use pod::{Pod, PodCondition};
pub use secret::{ConfigMap, Data, Secret};
pub use small::*;

use crate::cluster::Kind;

pub const SERVICE_MONITOR_CRD: &str = "servicemonitors.monitoring.coreos.com";

/// What the cache keeps of one kind, besides metadata.
pub trait Body: DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
}

macro_rules! bodies {
    ($($kind:ident: $body:ty $(| $trim:ident)?,)*) => {
        $(impl Body for $body {
            const KIND: Kind = Kind::$kind;
        })*

        pub(super) fn decode(kind: Kind, json: &str) -> Result<Arc<dyn Any + Send + Sync>, String> {
            match kind {
                $(Kind::$kind => Ok(Arc::new(parse::<$body>(json)$(.map($trim))??)),)*
                _ => Ok(Arc::new(())),
            }
        }
    };
}

bodies! {
    ProxyGroup: api::ProxyGroup | without_managed_fields,
    ProxyClass: api::ProxyClass | without_managed_fields,
    Connector: api::Connector | without_managed_fields,
    DnsConfig: api::DnsConfig | without_managed_fields,
    Recorder: api::Recorder | without_managed_fields,
    PeerRelay: api::PeerRelay | without_managed_fields,
    Tailnet: api::Tailnet | without_managed_fields,
    ProxyGroupPolicy: api::ProxyGroupPolicy | without_managed_fields,
    Service: api::Service,
    Ingress: api::Ingress,
    IngressClass: IngressClass,
    EndpointSlice: EndpointSlice,
    Node: Node,
    CustomResourceDefinition: Definition,
    Secret: Secret,
    ConfigMap: ConfigMap,
    StatefulSet: StatefulSet,
    Deployment: Deployment,
    Pod: Pod,
    PodDisruptionBudget: DisruptionBudget,
    Event: Event,
}

/// Parsed, they are several times the size of all the rest.
fn without_managed_fields<T: kube::Resource>(mut resource: T) -> T {
    resource.meta_mut().managed_fields = None;
    resource
}

fn parse<T: Body>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|_| {
        // Only the path: the parser's own text quotes the value.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let field = traced.err().map(|error| error.path().to_string()).unwrap_or_default();
        format!("{field}: the value does not fit the field; correct it or remove it")
    })
}

/// Reads `null` as the default value.
fn or_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(field: D) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}
