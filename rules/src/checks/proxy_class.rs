//! ProxyClass.

use std::ops::RangeInclusive;

use tailkeeper_api::{DnsPolicy, NodePortSettings, PortRange, ProxyClass, ProxyPod, annotations::MANAGED_LABEL};

use super::{
    Review,
    pod::{POD, STATEFUL_SET},
    variables,
};
use crate::{FieldPath, RuleId, finding::quote};

const PORTS: &str = "spec.staticEndpoints.nodePort.ports";
const USUAL_NODE_PORTS: RangeInclusive<i64> = 30000..=32767;
const PARENT_LABELS: [&str; 4] = [
    MANAGED_LABEL,
    "tailscale.com/parent-resource",
    "tailscale.com/parent-resource-type",
    "tailscale.com/parent-resource-ns",
];

pub fn check(review: &mut Review, class: &ProxyClass) {
    if let Some(set) = &class.spec.stateful_set {
        review.child_metadata(STATEFUL_SET, &set.labels, &set.annotations, &PARENT_LABELS);
    }
    if let Some(settings) = class.pod() {
        pod(review, settings);
        containers(review, settings);
        variables::check_class(review, settings);
    }
    if let Some(monitor) = class.spec.metrics.as_ref().and_then(|metrics| metrics.service_monitor.as_ref()) {
        review.label_map("spec.metrics.serviceMonitor.labels".into(), &monitor.labels);
        if monitor.enable && !class.metrics_enabled() {
            review.report(
                RuleId::ProxyClassMonitorNeedsMetrics,
                "spec.metrics",
                "the ServiceMonitor would have nothing to scrape",
            );
        }
        if monitor.enable && !review.lookup.has_service_monitors() {
            let problem = "is on, but there is no CRD servicemonitors.monitoring.coreos.com";
            review.report(RuleId::ProxyClassMonitorCrdMissing, "spec.metrics.serviceMonitor", problem);
        }
    }
    if let Some(settings) = class.node_ports() {
        review.label_map("spec.staticEndpoints.nodePort.selector".into(), &settings.selector);
        node_ports(review, settings);
    }
}

fn pod(review: &mut Review, pod: &ProxyPod) {
    review.child_metadata(POD, &pod.labels, &pod.annotations, &PARENT_LABELS);
    if pod.labels.contains_key("app") {
        let problem = "the operator sets the label app itself on the Pods of Connectors, Ingresses and Services";
        review.report(RuleId::ValueOverridden, FieldPath::new(POD).field("labels"), problem);
    }
    review.placement(POD, &pod.placement);
    let nameservers = pod.dns_config.as_ref().and_then(|config| config.nameservers.as_ref());
    if pod.dns_policy == Some(DnsPolicy::None) && nameservers.is_none_or(Vec::is_empty) {
        let (problem, fix) = ("has no nameservers, which dnsPolicy None needs", "add one, or choose another dnsPolicy");
        review.report_with_fix(RuleId::PodSpecInvalid, FieldPath::new(POD).field("dnsConfig"), problem, fix);
    }
}

fn containers(review: &mut Review, pod: &ProxyPod) {
    const MAIN: &str = "tailscaleContainer";
    const INIT: &str = "tailscaleInitContainer";
    let field = |container, name| FieldPath::new(POD).field(container).field(name);
    if let Some(main) = &pod.tailscale_container {
        review.main_container(MAIN, &main.container);
    }
    if let Some(init) = &pod.tailscale_init_container {
        review.image(field(INIT, "image"), init.container.image.as_deref());
        if init.debug.is_some() {
            review.report(
                RuleId::ProxyClassInitDebug,
                field(INIT, "debug"),
                "is set, but the init container has nothing to debug",
            );
        }
    }
    for (name, settings) in [(MAIN, &pod.tailscale_container), (INIT, &pod.tailscale_init_container)] {
        let claims = settings.as_ref().and_then(|settings| settings.container.resources.as_ref()?.claims.as_ref());
        if claims.is_some_and(|claims| !claims.is_empty()) {
            review.report(RuleId::ValueOverridden, field(name, "resources.claims"), "is not passed on to the Pod");
        }
    }
}

fn is_valid(range: &&PortRange) -> bool {
    1 <= range.port && range.port <= range.last() && range.last() <= u16::MAX.into()
}

fn node_ports(review: &mut Review, settings: &NodePortSettings) {
    for (i, range) in settings.ports.iter().enumerate() {
        let (first, last) = (range.port, range.last());
        let ports = if first == last { first.to_string() } else { format!("{first} to {last}") };
        if !is_valid(&range) {
            review.report(
                RuleId::ProxyClassPortInvalid,
                FieldPath::new(PORTS).index(i),
                format!("{ports} is no port or range"),
            );
        } else if !USUAL_NODE_PORTS.contains(&first) || !USUAL_NODE_PORTS.contains(&last) {
            let problem = format!("{ports} is not within the usual NodePort range, 30000 to 32767");
            review.report(RuleId::ProxyClassPortRange, FieldPath::new(PORTS).index(i), problem);
        }
    }

    let mut ranges: Vec<_> = settings.ports.iter().filter(is_valid).collect();
    ranges.sort_by_key(|range| range.port);
    if let Some(pair) = ranges.windows(2).find(|pair| pair[1].port <= pair[0].last()) {
        review.report(RuleId::ProxyClassPortOverlap, PORTS, format!("two entries hold port {}", pair[1].port));
    }

    for other in review.lookup.proxy_classes() {
        let name = other.metadata.name.as_deref().unwrap_or_default();
        let mut theirs = other.node_ports().into_iter().flat_map(|settings| &settings.ports).filter(is_valid);
        let first_shared = |theirs: &PortRange| {
            let ours = ranges.iter().find(|ours| ours.port <= theirs.last() && theirs.port <= ours.last())?;
            Some(ours.port.max(theirs.port))
        };
        if name != review.resource.name()
            && let Some(port) = theirs.find_map(first_shared)
        {
            review.report(
                RuleId::ProxyClassPortClash,
                PORTS,
                format!("ProxyClass {} holds port {port} too", quote(name)),
            );
            break;
        }
    }
}
