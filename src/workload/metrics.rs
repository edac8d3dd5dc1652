//! The Service and ServiceMonitor through which Prometheus finds a workload's proxies.

use serde_json::{Value, json};
use tailkeeper_api::{Protocol, ProxyClass};
use tailkeeper_engine::{Child, ChildMeta, Kind, Labels, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::pod;
use crate::base::labels::{self, METRICS_PARENT_NAME, METRICS_PARENT_NAMESPACE, METRICS_TYPE, shortened};
use crate::cache::View;

const JOB_LABEL: &str = "ts_prom_job";

/// The proxies that Prometheus is to scrape.
pub struct MetricsTarget<'a> {
    pub parent: &'a Object,
    /// `proxygroup`, `connector`, `ingress_service` or `ingress_resource`.
    pub proxy_type: &'static str,
    pub workload: &'a str,
    pub pod_labels: &'a Labels,
}

/// The metrics Service and its ServiceMonitor, as far as the class asks for them.
pub fn metrics_children(view: &View, target: &MetricsTarget, class: Option<&ProxyClass>) -> Vec<Child> {
    let Some(class) = class.filter(|class| class.metrics_enabled()) else {
        return Vec::new();
    };
    let name = format!("{}-metrics", target.workload);
    let labels = target.labels();

    let ports = vec![pod::service_port("metrics", Protocol::Tcp, LOCAL_PORT, None)];
    let spec = pod::service(Some("ClusterIP"), Some(target.pod_labels.clone()), ports);
    let mut children = vec![ChildMeta::labelled(labels.clone()).child(Kind::SERVICE, &name).spec(spec)];

    // The Service owns the monitor, so the monitor follows one reconcile later.
    if let Some(service) = view.object(Kind::SERVICE, &view.local_name(&name))
        && let Some(settings) = class.service_monitor()
    {
        let mut monitor_labels = settings.labels.clone();
        monitor_labels.extend(labels.clone());
        let monitor = ChildMeta::owned_by(service, monitor_labels).child(Kind::SERVICE_MONITOR, &name);
        children.push(monitor.initially(json!({ "spec": monitor_spec(view, &labels) })));
    }
    children
}

fn monitor_spec(view: &View, service_labels: &Labels) -> Value {
    json!({
        "selector": { "matchLabels": service_labels },
        "endpoints": [{ "port": "metrics" }],
        "namespaceSelector": { "matchNames": [view.settings.namespace] },
        "jobLabel": JOB_LABEL,
        "targetLabels": [METRICS_PARENT_NAME, METRICS_PARENT_NAMESPACE, METRICS_TYPE],
    })
}

impl MetricsTarget<'_> {
    /// The labels of the metrics Service.
    fn labels(&self) -> Labels {
        let namespace = self.parent.meta.namespace.as_str();
        let name = self.parent.meta.name.as_str();
        let mut job_parts = vec!["ts", self.proxy_type, namespace, name];
        job_parts.retain(|part| !part.is_empty());

        let mut labels = labels::from([
            (labels::MANAGED, "true"),
            ("tailscale.com/metrics-target", self.workload),
            (METRICS_TYPE, self.proxy_type),
            (METRICS_PARENT_NAME, &shortened(name)),
            (JOB_LABEL, &shortened(&job_parts.join("_"))),
        ]);
        if !namespace.is_empty() {
            labels.insert(METRICS_PARENT_NAMESPACE.into(), shortened(namespace));
        }
        labels
    }
}
