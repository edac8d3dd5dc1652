//! The proxies' Services that DNS records lead to.
//!
//! A Service that has a record is *marked*: it has our finalizer, and an annotation with the record's name.

use std::net::IpAddr;

use serde_json::json;
use tailkeeper_api::{Ingress, Service, ServiceMode, Target};
use tailkeeper_engine::{Cached, Kind, Object};

use super::DNS_FINALIZER;
use super::file::DnsName;
use crate::apply::Step;
use crate::base::labels::{self, DNS_NAME};
use crate::cache::{EndpointSlice, Index, ObjectExt, View};
use crate::policy::admit;
use crate::records::stored;

/// Whether the object is a Service that may have a record, or is still marked for one.
pub fn is_source(object: &Object) -> bool {
    let Some(service) = object.body::<Service>() else { return false };
    if object.meta.has_finalizer(DNS_FINALIZER) {
        return true;
    }
    let belongs_to_proxy = object.parent(Kind::SERVICE).is_some() || object.parent(Kind::INGRESS).is_some();
    belongs_to_proxy && (service.is_headless() || is_on_egress_group(object))
}

/// The name that an egress proxy's Service is marked with.
pub fn egress_name(service: &Object) -> Option<DnsName> {
    service.parent(Kind::SERVICE)?;
    service.meta.annotation(DNS_NAME).map(DnsName::new)
}

/// Whether this Service of ours leads to an egress ProxyGroup, and not to a standalone proxy.
pub fn is_on_egress_group(service: &Object) -> bool {
    service.meta.label(labels::SERVICE_TYPE) == Some("egress")
}

/// A proxy's Service, and the name that should lead to it.
pub struct Source {
    pub service: Cached<Service>,
    /// `None` if it should have no record.
    pub name: Option<String>,
    /// An Ingress's proxy does not answer on its Pod IP, unless it is told to forward cluster traffic.
    pub ignores_cluster_traffic: bool,
}

impl Source {
    /// Takes the name from the Ingress or the egress Service that the proxy belongs to.
    pub fn of(view: &View, service: Cached<Service>) -> Self {
        if service.meta().is_deleting() {
            return Self::without_record(service);
        }

        let ingress = service.object.parent(Kind::INGRESS).and_then(|parent| view.get::<Ingress>(parent));
        let name = match &ingress {
            Some(ingress) => published_hostname(ingress),
            None => egress_target(view, &service.object),
        };
        Self {
            service,
            name: name.filter(|name| !name.is_empty()),
            ignores_cluster_traffic: ingress.is_some_and(|ingress| !ingress.forwards_cluster_traffic()),
        }
    }

    /// A Service that is to lose any record and marks that it has.
    pub fn without_record(service: Cached<Service>) -> Self {
        Self { service, name: None, ignores_cluster_traffic: false }
    }

    /// The name that the Service is marked with now.
    pub fn marked_name(&self) -> Option<DnsName> {
        self.service.meta().annotation(DNS_NAME).map(DnsName::new)
    }

    /// The Service's cluster IPs, or its ready Pods' addresses if it is headless.
    pub fn addresses(&self, view: &View) -> Vec<IpAddr> {
        if !self.service.is_headless() {
            let spec = &self.service.spec;
            return spec.cluster_ips.iter().chain([&spec.cluster_ip]).filter_map(|ip| ip.parse().ok()).collect();
        }

        let mut addresses = Vec::new();
        for slice in view.members_of_kind::<EndpointSlice>(&Index::Slices(self.service.object.name())) {
            for endpoint in slice.endpoints.iter().filter(|endpoint| endpoint.is_ready()) {
                addresses.extend(endpoint.addresses.iter().filter_map(|ip| ip.parse::<IpAddr>().ok()));
            }
        }
        addresses
    }

    /// The edit that marks the Service with its name, or unmarks it. `None` if its marks are right.
    pub fn update_marks(&self) -> Option<Step> {
        let meta = self.service.meta();
        let needs_finalizer = self.name.is_some();
        if meta.annotation(DNS_NAME) == self.name.as_deref() && meta.has_finalizer(DNS_FINALIZER) == needs_finalizer {
            return None;
        }

        let finalizers = meta.finalizers_with(DNS_FINALIZER, needs_finalizer);
        let patch = json!({ "metadata": { "finalizers": finalizers, "annotations": { DNS_NAME: self.name } } });
        Some(Step::edit(&self.service.object, patch))
    }
}

/// A record follows the name in the Ingress's status, which outlasts a restart of the proxy.
fn published_hostname(ingress: &Cached<Ingress>) -> Option<String> {
    let first = stored::addresses(&ingress.object).into_iter().next()?;
    first.hostname
}

/// The tailnet name that a user's egress Service reaches through this child.
fn egress_target(view: &View, child: &Object) -> Option<String> {
    let parent = view.get::<Service>(child.parent(Kind::SERVICE)?)?;
    // While the parent moves to or from a group it has a child of each sort, and only the new one gets the name.
    let wanted = match parent.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(Target::Fqdn(name)) if !is_on_egress_group(child) => Some(name),
        ServiceMode::GroupEgress { target: Target::Fqdn(name), .. } if is_on_egress_group(child) => Some(name),
        _ => None,
    };

    // A refused edit does not reach the proxy, which still leads where it did.
    let marked = child.meta.annotation(DNS_NAME);
    if wanted != marked && admit(view, &parent.object).is_err() {
        return marked.map(str::to_owned);
    }
    wanted.map(str::to_owned)
}
