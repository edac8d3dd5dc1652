//! DNSConfig: the cluster's one nameserver, and the records that it serves.

mod active;
mod file;
mod name_conflict;
mod nameserver;
mod plan;
mod records;
mod source;
mod status;

pub use name_conflict::unreachable_port;

use std::sync::Arc;

use tailkeeper_api::DnsConfig;
use tailkeeper_engine::{Cached, IndexKey, Kind, Meta, Object};

use crate::base::labels::FINALIZER;
use crate::base::{Settings, Subject};
use crate::cache::{Body, Crd, Descriptor, Index, Listing, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::status::Report;

/// The finalizer of a proxy's Service that has a DNS record.
const DNS_FINALIZER: &str = "tailscale.com/dns-records-reconciler";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: DnsConfig::KIND,
    crd: Crd::Required,
    decode: DnsConfig::decode,
    resource: as_resource::<DnsConfig>,
    ownership: Ownership::ALL,
    parent_of,
    index,
    finalizers: &[FINALIZER, DNS_FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("dc"),
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller =
    Controller { descriptor: &DESCRIPTOR, plan: plan::plan, close: |_, _| Vec::new(), tasks: &[records::TASK], report };

#[derive(PartialEq, Eq, Hash)]
enum DnsIndex {
    /// The Services that records may lead to.
    RecordSources,
    /// The Services of egress proxies that are marked with this name.
    Egress(file::DnsName),
    NameserverPods,
}

impl IndexKey for DnsIndex {}

fn parent_of(_: Kind, meta: &Meta) -> Option<Subject> {
    Subject::labelled(meta, DnsConfig::KIND, "nameserver", None)
}

fn index(object: &mut Object, settings: &Settings) {
    if object.meta.namespace == settings.namespace && source::is_source(object) {
        object.add_to([DnsIndex::RecordSources]);
    }
    if let Some(name) = source::egress_name(object) {
        object.add_to([DnsIndex::Egress(name)]);
    }
    if nameserver::is_nameserver_pod(object) {
        object.add_to([DnsIndex::NameserverPods]);
        object.add_to([Index::FileReaders]);
    }
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let config = Cached::of(object)?;
    Some(status::report(view, &config))
}
