//! StatefulSets and Deployments.

use compact_str::CompactString;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSetUpdateStrategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use tailkeeper_engine::FieldManager;

use super::{OWN_CONTAINERS, or_default};
use crate::base::managers;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub metadata: WorkloadMeta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: WorkloadMeta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadMeta {
    /// When the official operator last wrote the workload.
    #[serde(rename = "managedFields", deserialize_with = "official_write")]
    pub official_write: Option<Timestamp>,
}

fn official_write<'de, D: serde::Deserializer<'de>>(entries: D) -> Result<Option<Timestamp>, D::Error> {
    let entries: Vec<FieldManager> = or_default(entries)?;
    Ok(entries.into_iter().filter(|entry| managers::is_official(&entry.manager)).filter_map(|entry| entry.time).max())
}

/// What is read of a Pod template.
#[derive(Debug, Default)]
pub struct PodTemplate {
    /// That of the main container.
    pub image: Option<String>,
    /// The names of the main container's variables.
    pub variables: Box<[CompactString]>,
    pub account: String,
}

fn pod_template<'de, D: serde::Deserializer<'de>>(template: D) -> Result<PodTemplate, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Template {
        spec: PodSpec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct PodSpec {
        service_account_name: String,
        containers: Vec<Container>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Container {
        name: String,
        image: Option<String>,
        #[serde(deserialize_with = "or_default")]
        env: Vec<Variable>,
    }
    #[derive(Deserialize)]
    struct Variable {
        name: CompactString,
    }
    let pod = Template::deserialize(template)?.spec;
    let main = pod.containers.into_iter().min_by_key(|it| !OWN_CONTAINERS.contains(&it.name.as_str()));
    let Container { image, env, .. } = main.unwrap_or_default();
    let variables = env.into_iter().map(|variable| variable.name).collect();
    Ok(PodTemplate { image, variables, account: pod.service_account_name })
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    #[serde(deserialize_with = "pod_template")]
    pub template: PodTemplate,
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

    /// Whether a person holds some Pods back from a new template with a partition.
    pub fn is_partitioned(&self) -> bool {
        self.update_strategy.rolling_update.as_ref().is_some_and(|rolling| rolling.partition > Some(0))
    }

    /// Whether Kubernetes leaves a Pod on its old template until somebody deletes it.
    pub fn updates_on_delete(&self) -> bool {
        self.update_strategy.type_.as_deref() == Some("OnDelete")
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
