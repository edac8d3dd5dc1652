//! Kinds of which we read only a few fields.

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::StatefulSetUpdateStrategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::or_default;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: u32,
    pub min_ready_seconds: u32,
    pub selector: LabelSelector,
    update_strategy: StatefulSetUpdateStrategy,
}

impl WorkloadSpec {
    /// Whether a new template is meant for every Pod. A person may hold some back.
    pub fn replaces_all_pods(&self) -> bool {
        self.update_strategy.rolling_update.as_ref().is_some_and(|rolling| rolling.partition == Some(0))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    pub ready_replicas: u32,
    pub updated_replicas: u32,
    pub update_revision: String,
}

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

    pub fn external_ips(&self) -> impl Iterator<Item = IpAddr> {
        let external = self.status.addresses.iter().filter(|address| address.r#type == "ExternalIP");
        external.filter_map(|address| address.address.parse().ok())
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
    pub fn readiness_only(&self) -> Self {
        Self { endpoints: self.endpoints.iter().any(Endpoint::is_ready).then(Endpoint::default).into_iter().collect() }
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
