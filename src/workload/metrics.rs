//! The Service and ServiceMonitor through which Prometheus finds a workload's proxies.

use serde_json::json;
use tailkeeper_api::{Protocol, ProxyClass};
use tailkeeper_engine::{Child, ChildMeta, Kind, Labels, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::pod;
use crate::base::labels::{self, METRICS_PARENT_NAME, METRICS_PARENT_NAMESPACE, METRICS_TYPE, shortened};
use crate::cache::View;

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
    let ports = vec![pod::service_port("metrics", Protocol::Tcp, LOCAL_PORT, None)];
    let spec = pod::service(Some("ClusterIP"), Some(target.pod_labels.clone()), ports);
    let mut children = vec![ChildMeta::labelled(labels.clone()).child(Kind::SERVICE, &name).spec(spec)];

    // The Service owns the monitor, so the monitor follows one pass later.
    let owner = view.object(Kind::SERVICE, &view.local_name(&name));
    if let Some((settings, owner)) = class.service_monitor().zip(owner) {
        let child_meta =
            ChildMeta::owned_by(owner, settings.labels.clone().into_iter().chain(labels.clone()).collect());
        children.push(child_meta.child(Kind::SERVICE_MONITOR, &name).initially(json!({ "spec": {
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
