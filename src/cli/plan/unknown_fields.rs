//! The fields of live objects that our CRDs lack. Installing those CRDs would prune them.

use std::fmt;

use serde::Serialize;

use crate::cache::{Descriptor, View};

pub const TITLE: &str = "Fields that tailkeeper ignores and its CRDs would erase; to keep them, keep the cluster's CRDs \
                         with the chart value installCRDs=false";

/// It has no value, since that may be secret.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnknownField {
    object: String,
    field: String,
}

pub fn find(view: &View) -> Vec<UnknownField> {
    let mut found = Vec::new();
    for Descriptor { kind, .. } in crate::kinds::ALL.descriptors().filter(|descriptor| descriptor.crd.is_shipped()) {
        let group = kind.api_version.split('/').next().unwrap_or_default();
        let Some(schema) = tailkeeper_rules::Kind::find(group, kind.0.name) else { continue };
        for object in view.objects(*kind) {
            let fields = tailkeeper_check::unknown_fields(schema, &object.json());
            found.extend(fields.iter().map(|it| UnknownField { object: format!("{object:?}"), field: it.to_string() }));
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
    use crate::cli::plan::forecast::Forecast;
    use crate::tests::cluster::{TestCluster, exposed, group};

    #[test]
    fn each_is_named_without_its_value_and_counts_as_a_change() {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
        cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
        cluster.apply(Kind::SERVICE, "shop/web", json!({ "spec": { "newInKubernetes": true } }));
        cluster.settle();
        assert!(!cluster.cache.read(Forecast::of_cluster).has_changes());

        let pod = json!({ "labels": { "any": "key" }, "tailscaleContainer": { "probe": { "token": "hunter2" } } });
        cluster.apply(ProxyClass::KIND, "probed", json!({ "spec": { "statefulSet": { "pod": pod } } }));
        cluster.apply(ProxyGroupPolicy::KIND, "shop/all", json!({ "spec": { "gateways": [] } }));
        let devices = json!([{ "hostname": "pg-0", "zone": "hunter2" }]);
        cluster.apply(ProxyGroup::KIND, "pg", json!({ "status": { "devices": devices } }));
        let forecast = cluster.cache.read(Forecast::of_cluster);
        assert_eq!(
            json!(forecast)["unknownFields"],
            json!([
                { "object": "ProxyClass probed", "field": "spec.statefulSet.pod.tailscaleContainer.probe" },
                { "object": "ProxyGroup pg", "field": "status.devices[0].zone" },
                { "object": "ProxyGroupPolicy shop/all", "field": "spec.gateways" },
            ])
        );
        let text = forecast.to_string();
        assert!(text.contains("installCRDs=false") && text.contains("  ProxyGroup pg: status.devices[0].zone\n"));
        assert!(forecast.has_changes() && !text.contains("hunter2"), "{text}");
    }
}
