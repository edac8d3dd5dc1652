//! Egress Services with the same target share its DNS name, which leads to only the oldest of them.

use std::sync::Arc;

use tailkeeper_api::{Service, ServicePort};
use tailkeeper_engine::{Cached, Object};

use super::DnsIndex;
use super::source::{egress_name, is_on_egress_group};
use crate::base::labels::DNS_NAME;
use crate::base::{Problem, problem};
use crate::cache::{Index, ObjectExt, View};

/// The problem of an egress Service whose target's name leads to an older Service that lacks one of its ports.
pub fn unreachable_port(view: &View, egress: &Cached<Service>) -> Option<Problem> {
    let children = view.members(&Index::Children(egress.object.subject()));
    let marked_child = children.iter().find(|child| egress_name(child).is_some())?;

    let same_name = DnsIndex::Egress(egress_name(marked_child)?);
    let summary = view.batched(|| view.summary(&same_name, oldest));
    let in_dns = Option::as_ref(&summary)?;
    // A standalone proxy forwards every port.
    if in_dns.meta.uid == marked_child.meta.uid || !is_on_egress_group(in_dns) {
        return None;
    }

    let in_dns = in_dns.body::<Service>()?;
    let port = egress.spec.ports.iter().find(|port| !has_port(&in_dns, port))?.port;
    let name = marked_child.meta.annotation(DNS_NAME)?;
    Some(problem!(
        HostnameTaken,
        "in the cluster's DNS, {name} leads to an older egress Service, which lacks port {port}; call this Service by \
         its own name, or add the port to the older one"
    ))
}

fn oldest(services: &[Arc<Object>]) -> Option<Arc<Object>> {
    services.iter().min_by_key(|service| service.meta.seniority()).cloned()
}

fn has_port(service: &Service, wanted: &ServicePort) -> bool {
    service.spec.ports.iter().any(|port| port.port == wanted.port && port.protocol == wanted.protocol)
}
