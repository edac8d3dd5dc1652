//! Recorder: a store for SSH and kubectl session recordings.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSecurityContext;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pod::{Container, Placement};
use super::{name_of, non_empty};
use crate::schema;

/// Where recordings go and how they are viewed. Set `enableUI`, `storage.s3` or both.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "Recorder", plural = "recorders")]
#[kube(shortname = "rec", status = "RecorderStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Tailscale devices that receive and store recordings of SSH and kubectl sessions.")]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "RecorderReady")].reason"#
))]
#[kube(printcolumn(name = "URL", type_ = "string", json_path = r#".status.devices[?(@.url != "")].url"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::cel(RULES))]
pub struct RecorderSpec {
    /// ACL tags of the devices. Defaults to `tag:k8s`. The tailnet's policy picks recorders by tag.
    #[schemars(inner(regex(pattern = schema::TAG)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Number of recorder Pods. Defaults to 1, and the limit is 100. More than 1 needs `storage.s3`.
    #[schemars(range(min = 0), extend("default" = 1))]
    #[serde(default, deserialize_with = "super::replica_count", skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Name of the Tailnet to join, if not the operator's own. Cannot be changed.
    #[schemars(transform = schema::immutable_tailnet)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailnet: Option<String>,
    /// Serve a web page on the tailnet that lists and plays recordings. Defaults to false.
    #[serde(rename = "enableUI", skip_serializing_if = "Option::is_none")]
    pub enable_ui: Option<bool>,
    /// Where recordings are kept. By default they go to a 10Gi PersistentVolumeClaim named `data-<name>-0`, which stays
    /// when the Recorder is deleted. It needs a default StorageClass, unless you create it first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<RecorderStorage>,
    /// Changes to the recorder's StatefulSet and its Pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<RecorderStatefulSet>,
}

const RULES: &[schema::CelRule] = &[schema::CelRule {
    id: "recorder-replicas-need-s3",
    rule: "self.replicas <= 1 || (has(self.storage) && has(self.storage.s3))",
    message: "several replicas need storage that they share; set storage.s3, or use one replica",
}];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderStorage {
    /// Keep recordings in an S3-compatible bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Storage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Storage {
    /// Host of the S3 API, such as `s3.eu-west-1.amazonaws.com`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// Name of the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<String>,
    /// How to log in to the bucket. Leave it out to use the Pod's cloud identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<S3Credentials>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Credentials {
    /// A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<S3Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Secret {
    /// Name of the Secret, in the proxies' namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderStatefulSet {
    /// Labels to add to the StatefulSet. The operator's own labels win.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to the StatefulSet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Changes to the Pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<RecorderPod>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderPod {
    /// Labels to add to each Pod. They become part of the StatefulSet's selector, which cannot change, so set them when
    /// you create the Recorder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to each Pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    pub placement: Placement,
    /// Security settings for the whole Pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,
    /// Changes to the recorder's container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// The ServiceAccount that the operator creates for the Pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<RecorderServiceAccount>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderServiceAccount {
    /// Name of the account, which must not belong to anything else. Defaults to the Recorder's name.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([a-z0-9-.]{0,61}[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Annotations to add to the account, such as the cloud role that may write to the bucket.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What the operator last saw of the Recorder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderStatus {
    /// Ready says whether the Recorder works, and if not, why. RecorderReady says whether it is set up.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The replicas that have logged in to the tailnet.
    #[schemars(transform = schema::keyed_by(&["hostname"]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<RecorderDevice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecorderDevice {
    /// The device's name on the tailnet.
    pub hostname: String,
    /// The device's tailnet addresses.
    #[serde(rename = "tailnetIPs", default, skip_serializing_if = "Vec::is_empty")]
    pub tailnet_ips: Vec<String>,
    /// Where the device serves its web page, if `enableUI` is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl Recorder {
    /// The tag of a Recorder that lists none. It does not follow the operator's proxy tags.
    pub const DEFAULT_TAG: &str = "tag:k8s";
    pub const DEFAULT_REPLICAS: i32 = 1;

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(Self::DEFAULT_REPLICAS)
    }

    /// The Tailnet to join, or `None` for the operator's own.
    pub fn tailnet(&self) -> Option<&str> {
        non_empty(&self.spec.tailnet)
    }

    /// The tags, after defaults.
    pub fn tags(&self) -> Vec<String> {
        if self.spec.tags.is_empty() { vec![Self::DEFAULT_TAG.to_owned()] } else { self.spec.tags.clone() }
    }

    pub fn ui_enabled(&self) -> bool {
        self.spec.enable_ui.unwrap_or(false)
    }

    pub fn s3(&self) -> Option<&S3Storage> {
        self.spec.storage.as_ref()?.s3.as_ref()
    }

    /// The Secret that holds the bucket credentials.
    pub fn s3_secret_name(&self) -> Option<&str> {
        non_empty(&self.s3()?.credentials.as_ref()?.secret.as_ref()?.name)
    }

    pub fn pod(&self) -> Option<&RecorderPod> {
        self.spec.stateful_set.as_ref()?.pod.as_ref()
    }

    pub fn service_account_name(&self) -> &str {
        self.pod().and_then(|pod| non_empty(&pod.service_account.as_ref()?.name)).unwrap_or(name_of(self))
    }
}
