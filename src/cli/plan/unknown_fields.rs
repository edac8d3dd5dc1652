//! The fields of live objects that our CRDs lack. Installing those CRDs would prune them.

use std::fmt;

use serde::Serialize;

use crate::cache::View;
use crate::kinds;

/// The heading of these fields in the text output.
pub const TITLE: &str = "Fields that tailkeeper ignores and its CRDs would erase; to keep them, keep the cluster's CRDs \
                         with the chart value installCRDs=false";

/// The path of a field that our CRD lacks. Its value is left out, since that may be secret.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnknownField {
    object: String,
    field: String,
}

pub fn find(view: &View) -> Vec<UnknownField> {
    let mut found = Vec::new();
    for descriptor in kinds::ALL.descriptors().filter(|descriptor| descriptor.crd.is_shipped()) {
        let kind = descriptor.kind;
        let group = kind.api_version.split('/').next().unwrap_or_default();
        let Some(schema) = tailkeeper_rules::Kind::find(group, kind.name) else { continue };
        for object in view.objects(kind) {
            for field in tailkeeper_check::unknown_fields(schema, &object.json()) {
                found.push(UnknownField { object: format!("{object:?}"), field: field.to_string() });
            }
        }
    }
    found.sort();
    found
}

impl fmt::Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.field)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tailkeeper_api::{ProxyClass, ProxyGroup, ProxyGroupPolicy};
    use tailkeeper_engine::Kind;

    use crate::cache::Body;
    use crate::cli::plan::report::PlanReport;
    use crate::tests::cluster::{TestCluster, exposed, group};

    #[test]
    fn each_is_named_without_its_value_and_counts_as_a_change() {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
        cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
        cluster.apply(Kind::SERVICE, "shop/web", json!({ "spec": { "newInKubernetes": true } }));
        cluster.settle();
        assert!(!cluster.cache.read(PlanReport::of_cluster).has_changes());

        let pod = json!({ "labels": { "any": "key" }, "tailscaleContainer": { "probe": { "token": "hunter2" } } });
        cluster.apply(ProxyClass::KIND, "probed", json!({ "spec": { "statefulSet": { "pod": pod } } }));
        cluster.apply(ProxyGroupPolicy::KIND, "shop/all", json!({ "spec": { "gateways": [] } }));
        let devices = json!([{ "hostname": "pg-0", "zone": "hunter2" }]);
        cluster.apply(ProxyGroup::KIND, "pg", json!({ "status": { "devices": devices } }));
        let report = cluster.cache.read(PlanReport::of_cluster);
        assert_eq!(
            json!(report)["unknownFields"],
            json!([
                { "object": "ProxyClass probed", "field": "spec.statefulSet.pod.tailscaleContainer.probe" },
                { "object": "ProxyGroup pg", "field": "status.devices[0].zone" },
                { "object": "ProxyGroupPolicy shop/all", "field": "spec.gateways" },
            ])
        );
        let text = report.to_string();
        assert!(text.contains("installCRDs=false") && text.contains("  ProxyGroup pg: status.devices[0].zone\n"));
        assert!(report.has_changes() && !text.contains("hunter2"), "{text}");
    }
}
