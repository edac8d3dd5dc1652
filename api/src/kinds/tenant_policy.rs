//! TenantPolicy: what the Ingresses, Services, Gateways and routes of some namespaces may use.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::replica_count;
use crate::schema;

/// What the selected namespaces may use. An absent list grants nothing, and the grants of several policies add up. In
/// every list, `*` stands for any text and `{namespace}` for the name of the object's namespace.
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
    /// Selects the namespaces that the policy applies to, by their labels. `{}` selects all.
    pub namespace_selector: NamespaceSelector,
    /// Tags that objects may ask for in `tailscale.com/tags`. The chart's `proxyConfig.defaultTags` are always allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Names that devices and Tailscale Services may have, without the tailnet's domain. An object that sets no
    /// hostname needs its default one to match too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
    /// Full names under a domain of your own that Ingresses and Gateways may use on a ProxyGroup with certificates. The
    /// first label of each name must also match `hostnames`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    /// Names of the ingress and egress ProxyGroups that objects may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_groups: Vec<String>,
    /// Names of the ProxyClasses that objects may use. The operator's default ProxyClass is always allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_classes: Vec<String>,
    /// The IP addresses, CIDR ranges and DNS names that egress Services and exposed ExternalName Services may point to.
    /// To allow several addresses, use a CIDR range: a pattern such as `10.0.*` matches none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress_targets: Vec<String>,
    /// Whether an Ingress or Service may have a proxy of its own, instead of using a ProxyGroup. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standalone: Option<bool>,
    /// Whether an Ingress may be opened to the internet with Tailscale Funnel. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub funnel: Option<bool>,
    /// Limits for each selected namespace. An absent limit means unlimited. If several policies grant the same hostname
    /// or target, the highest of their limits applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<TenantLimits>,
    /// Whether to stop the traffic of running objects that the policies do not allow. They keep their devices and
    /// certificates. Defaults to false: such objects keep running, but get nothing new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoke: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantLimits {
    /// The most standalone proxies and Tailscale Services that a namespace may have, counted together.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "replica_count", skip_serializing_if = "Option::is_none")]
    pub names: Option<i32>,
    /// The most ports that a namespace's egress Services may list, counted together. A standalone egress proxy still
    /// forwards every port.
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

/// How many namespaces the policy selects, and which of their objects violate it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicyStatus {
    /// Ready is true when the policy is valid and in force.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many namespaces the policy selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<i64>,
    /// How many objects in the selected namespaces ask for, or still have, something that no policy grants them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violations: Option<i64>,
    /// The first 20 objects that `violations` counts, each with its first violation.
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
