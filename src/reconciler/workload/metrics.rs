//! The Service and ServiceMonitor through which Prometheus finds a workload's proxies.

use serde_json::json;
use tailkeeper_api::ProxyClass;

use crate::cache::{Object, View};
use crate::cluster::Kind;
use crate::labels::{self, Labels, METRICS_PARENT_NAME, METRICS_PARENT_NAMESPACE, METRICS_TYPE, shortened};
use crate::proxy::LOCAL_PORT;
use crate::reconciler::{Child, Family};

const JOB_LABEL: &str = "ts_prom_job";

pub struct MetricsTarget<'a> {
    pub parent: &'a Object,
    /// `proxygroup`, `connector`, `ingress_service` or `ingress_resource`.
    pub proxy_type: &'static str,
    pub workload: &'a str,
    pub pod_labels: &'a Labels,
}

pub fn metrics_children(view: &View, target: &MetricsTarget, class: Option<&ProxyClass>) -> Vec<Child> {
    let Some(class) = class.filter(|class| class.metrics_enabled()) else { return Vec::new() };
    let (name, labels) = (format!("{}-metrics", target.workload), target.labels());
    let service = Family::labelled(labels.clone()).child(Kind::Service, &name).with(json!({ "spec": {
        "type": "ClusterIP",
        "selector": target.pod_labels,
        "ports": [{ "name": "metrics", "protocol": "TCP", "port": LOCAL_PORT }],
    } }));
    let mut children = vec![service];

    // The Service owns the monitor, so the monitor follows one pass later.
    let owner = view.object(Kind::Service, &view.local_name(&name));
    if let Some((settings, owner)) = class.service_monitor().zip(owner) {
        let family = Family::owned_by(owner, settings.labels.clone().into_iter().chain(labels.clone()).collect());
        children.push(family.child(Kind::ServiceMonitor, &name).initially(json!({ "spec": {
            "selector": { "matchLabels": labels },
            "endpoints": [{ "port": "metrics" }],
            "namespaceSelector": { "matchNames": [view.settings.namespace] },
            "jobLabel": JOB_LABEL,
            "targetLabels": [METRICS_PARENT_NAME, METRICS_PARENT_NAMESPACE, METRICS_TYPE],
        } })));
    }
    children
}

impl MetricsTarget<'_> {
    fn labels(&self) -> Labels {
        let (namespace, name) = (self.parent.meta.namespace.as_str(), self.parent.meta.name.as_str());
        let job: Vec<&str> =
            ["ts", self.proxy_type, namespace, name].into_iter().filter(|part| !part.is_empty()).collect();
        let mut labels = labels::from([
            (labels::MANAGED, "true"),
            ("tailscale.com/metrics-target", self.workload),
            (METRICS_TYPE, self.proxy_type),
            (METRICS_PARENT_NAME, &shortened(name)),
            (JOB_LABEL, &shortened(&job.join("_"))),
        ]);
        if !namespace.is_empty() {
            labels.insert(METRICS_PARENT_NAMESPACE.into(), shortened(namespace));
        }
        labels
    }
}
