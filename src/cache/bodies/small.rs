//! Kinds of which we read only a few fields.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::or_default;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    status: NodeStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<NodeAddress>,
    #[serde(rename = "conditions", deserialize_with = "is_ready_unknown")]
    is_silent: bool,
}

fn is_ready_unknown<'de, D: serde::Deserializer<'de>>(conditions: D) -> Result<bool, D::Error> {
    let conditions: Vec<super::pod::PodCondition> = or_default(conditions)?;
    Ok(conditions.iter().any(|it| it.r#type == "Ready" && it.status == "Unknown"))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    r#type: String,
    address: String,
}

impl Node {
    /// Whether its kubelet has stopped reporting.
    pub fn is_silent(&self) -> bool {
        self.status.is_silent
    }

    /// Its addresses of one type, such as `ExternalIP`.
    pub fn ips(&self, type_: &str) -> impl Iterator<Item = IpAddr> {
        let of_type = self.status.addresses.iter().filter(move |address| address.r#type == type_);
        of_type.filter_map(|address| address.address.parse().ok())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct EndpointSlice {
    #[serde(deserialize_with = "or_default")]
    pub endpoints: Box<[Endpoint]>,
}

impl EndpointSlice {
    /// All that is asked of the slices of other namespaces is whether any endpoint is ready.
    pub fn readiness_only(&self) -> Arc<Self> {
        static UNREADY: LazyLock<Arc<EndpointSlice>> = LazyLock::new(Arc::default);
        static READY: LazyLock<Arc<EndpointSlice>> =
            LazyLock::new(|| EndpointSlice { endpoints: [Endpoint::default()].into() }.into());
        Arc::clone(if self.endpoints.iter().any(Endpoint::is_ready) { &READY } else { &UNREADY })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub addresses: Box<[String]>,
    conditions: EndpointConditions,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct EndpointConditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

impl Endpoint {
    /// An unset condition counts in the endpoint's favour, as Kubernetes defines it.
    pub fn is_ready(&self) -> bool {
        let EndpointConditions { ready, serving, terminating } = self.conditions;
        ready != Some(false) && serving != Some(false) && terminating != Some(true)
    }
}
