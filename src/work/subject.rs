//! What one pass is about, and which objects belong to it.

use std::fmt;

use crate::cache::Meta;
use crate::cluster::{Kind, Name};
use crate::holdings::ServiceName;
use crate::labels;
use crate::reconciler::egress;
use crate::tailnets::TailnetName;

/// A unit of work. At most one pass runs for a subject at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// A user's object and its children.
    Parent(Kind, Name),
    /// The nameserver's records.
    DnsRecords,
    /// What egress Services on a group share, or need even while they are refused.
    Egress(egress::Task),
    /// What the installation keeps for itself.
    Installation,
    /// The admission policies that the official operator left.
    GeneratedPolicies,
    /// Auth keys that were minted but never stored.
    StrayKeys(TailnetName),
    /// One name on every tailnet, and its certificate objects.
    TailscaleService(ServiceName),
}

impl Subject {
    /// The subject whose child this object of the operator's namespace is.
    pub fn owning(kind: Kind, meta: &Meta) -> Option<Subject> {
        // Kubernetes copies a Service's labels onto the slices that it makes itself.
        if kind == Kind::EndpointSlice && meta.label(labels::SLICE_MANAGER) != Some("tailscale.com") {
            return None;
        }
        // A certificate Secret has parent labels too, but is no child of the parent that they name.
        if meta.label(labels::MANAGED) == Some("true") && meta.label(labels::DOMAIN).is_some() {
            return Some(Subject::TailscaleService(ServiceName::new(meta.name.split_once('.')?.0)));
        }
        if let Some(task) = egress::Task::owning(meta).filter(|_| kind == Kind::EndpointSlice) {
            return Some(task);
        }
        by_parent_labels(meta).or_else(|| by_metrics_labels(meta)).or_else(|| by_owner_reference(meta))
    }

    /// A short name with few values, for metrics.
    pub fn category(&self) -> &'static str {
        match self {
            Subject::Parent(kind, _) => kind.name(),
            Subject::DnsRecords => "DnsRecords",
            Subject::Egress(_) => "Egress",
            Subject::Installation => "Installation",
            Subject::GeneratedPolicies => "GeneratedPolicies",
            Subject::StrayKeys(_) => "StrayKeys",
            Subject::TailscaleService(_) => "TailscaleService",
        }
    }
}

fn parent(kind: Kind, namespace: Option<&str>, name: Option<&str>) -> Option<Subject> {
    let namespace = if kind.is_custom() { "" } else { namespace? };
    Some(Subject::Parent(kind, Name::new(namespace, name?)))
}

fn by_parent_labels(meta: &Meta) -> Option<Subject> {
    if meta.label(labels::MANAGED) != Some("true") {
        let is_recorder = meta.label("app.kubernetes.io/name") == Some("recorder")
            && meta.label("app.kubernetes.io/managed-by") == Some("tailscale-operator");
        return parent(Kind::Recorder, None, meta.label("app.kubernetes.io/instance").filter(|_| is_recorder));
    }
    let kind = match meta.label(labels::PARENT_TYPE)? {
        "proxygroup" => Kind::ProxyGroup,
        "connector" => Kind::Connector,
        "peerrelay" => Kind::PeerRelay,
        "nameserver" => Kind::DnsConfig,
        "svc" => Kind::Service,
        "ingress" => Kind::Ingress,
        _ => return None,
    };
    parent(kind, meta.label(labels::PARENT_NAMESPACE), meta.label(labels::PARENT_NAME))
}

fn by_metrics_labels(meta: &Meta) -> Option<Subject> {
    let kind = match meta.label(labels::METRICS_TYPE).filter(|_| meta.label(labels::MANAGED) == Some("true"))? {
        "proxygroup" => Kind::ProxyGroup,
        "connector" => Kind::Connector,
        "ingress_service" => Kind::Service,
        "ingress_resource" => Kind::Ingress,
        _ => return None,
    };
    parent(kind, meta.label(labels::METRICS_PARENT_NAMESPACE), meta.label(labels::METRICS_PARENT_NAME))
}

fn by_owner_reference(meta: &Meta) -> Option<Subject> {
    let owner = meta.controller()?;
    let kind = Kind::CUSTOM
        .into_iter()
        .find(|kind| kind.name() == &*owner.kind && kind.api_version() == &*owner.api_version)?;
    parent(kind, None, Some(&owner.name))
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Parent(kind, name) => write!(f, "{kind} {name}"),
            Subject::DnsRecords => f.write_str("the DNS records"),
            Subject::Egress(task) => task.fmt(f),
            Subject::Installation => f.write_str("the installation"),
            Subject::GeneratedPolicies => f.write_str("generated admission policies"),
            Subject::StrayKeys(tailnet) => write!(f, "auth keys of {tailnet}"),
            Subject::TailscaleService(name) => write!(f, "Tailscale Service {name}"),
        }
    }
}
