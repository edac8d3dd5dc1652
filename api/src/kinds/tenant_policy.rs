//! TenantPolicy: what the Ingresses, Services, Gateways and routes of some namespaces may use.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::replica_count;
use crate::schema;

/// What is granted. In every list, `*` stands for any text and `{namespace}` for the name of the object's namespace.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailkeeper.dev", version = "v1alpha1", kind = "TenantPolicy", plural = "tenantpolicies")]
#[kube(shortname = "tp", status = "TenantPolicyStatus", derive = "Default", derive = "PartialEq")]
#[kube(
    doc = "Confines the Ingresses, Services, Gateways and routes of the namespaces that it selects. Such a namespace may use only \
    what some selecting policy grants; one that no policy selects may use anything."
)]
#[kube(printcolumn(name = "Namespaces", type_ = "integer", json_path = ".status.namespaces"))]
#[kube(printcolumn(name = "Violations", type_ = "integer", json_path = ".status.violations"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicySpec {
    /// The namespaces, by their labels. An empty selector selects all.
    pub namespace_selector: NamespaceSelector,
    /// Tags for devices and Tailscale Services. The operator's default tags are always allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Names of devices and Tailscale Services, without the tailnet's domain. Default names are judged too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
    /// Full names under a domain of your own, which a ProxyGroup with certificates serves. Their first labels are
    /// judged by `hostnames` too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    /// Names of ProxyGroups, of either direction.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_groups: Vec<String>,
    /// Names of ProxyClasses. The operator's default class is always allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_classes: Vec<String>,
    /// Where egress Services may lead, and the names that exposed ExternalName Services may have: addresses, CIDR
    /// ranges and DNS names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress_targets: Vec<String>,
    /// Whether an object may have a proxy of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standalone: Option<bool>,
    /// Whether an Ingress may be opened to the internet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub funnel: Option<bool>,
    /// How much each namespace may have. An absent limit is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<TenantLimits>,
    /// Whether to stop the traffic of objects that are already served and do not fit. They keep their identities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoke: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantLimits {
    /// Standalone proxies and Tailscale Services, together.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "replica_count", skip_serializing_if = "Option::is_none")]
    pub names: Option<i32>,
    /// The ports of all egress Services.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "replica_count", skip_serializing_if = "Option::is_none")]
    pub egress_ports: Option<i32>,
}

/// Kubernetes' label selector, with a schema that refuses a misspelt operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    /// Labels that a namespace must have, with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, which must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    pub operator: LabelOperator,
    /// At least one for In and NotIn, and none otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Whom the policy applies to, and what does not fit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicyStatus {
    /// Ready is true when the policy is valid and in force.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many namespaces it selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<i64>,
    /// How many objects in those ask for, or still have, what no selecting policy grants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violations: Option<i64>,
    /// The first 20 of them, each with its first fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violators: Vec<String>,
}

impl NamespaceSelector {
    /// The label that Kubernetes puts on every namespace.
    pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

    /// Where the labels are not known, only a selector that asks for nothing but the name can match.
    pub fn selects<'a>(&self, namespace: &str, labels: Option<impl Fn(&str) -> Option<&'a str>>) -> bool {
        let holds = |key: &str, test: &dyn Fn(Option<&str>) -> bool| match &labels {
            _ if key == Self::NAME_LABEL => test(Some(namespace)),
            Some(label) => test(label(key)),
            None => false,
        };
        self.match_labels.iter().all(|(key, wanted)| holds(key, &|value| value == Some(wanted)))
            && self.match_expressions.iter().all(|it| holds(&it.key, &|value| it.accepts(value)))
    }
}

impl LabelRequirement {
    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);
        match self.operator {
            LabelOperator::In => is_listed,
            LabelOperator::NotIn => !is_listed,
            LabelOperator::Exists => value.is_some(),
            LabelOperator::DoesNotExist => value.is_none(),
        }
    }
}

impl TenantPolicy {
    pub fn revokes(&self) -> bool {
        self.spec.revoke == Some(true)
    }
}
