//! DNSConfig: the cluster's one nameserver, and the records that it serves.

mod file;
mod nameserver;
mod plan;
mod records;
mod status;

pub use records::unreached_port;

use tailkeeper_api::DnsConfig;
use tailkeeper_engine::{Cached, IndexKey, Object};

use crate::base::labels::FINALIZER;
use crate::base::{Settings, Subject};
use crate::cache::{Body, Crd, Descriptor, Index, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;

const DNS_FINALIZER: &str = "tailscale.com/dns-records-reconciler";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: DnsConfig::KIND,
    crd: Crd::Required,
    decode: DnsConfig::decode,
    resource: as_resource::<DnsConfig>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| Subject::labelled(meta, DnsConfig::KIND, "nameserver", None),
    index: |object, settings| {
        object.add_to(DnsIndex::of(object, settings));
        object.add_to(records::egress_name(object).map(DnsIndex::Egress));
        object.add_to(nameserver::is_nameserver_pod(object).then_some(Index::FileReaders));
    },
    finalizers: &[FINALIZER, DNS_FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("dc"),
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: plan::plan,
    close: |_, _| Vec::new(),
    tasks: &[records::TASK],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

#[derive(PartialEq, Eq, Hash)]
enum DnsIndex {
    /// The Services that records may lead to.
    RecordSources,
    /// Those of egress proxies, by the name that they are marked with.
    Egress(file::DnsName),
    NameserverPods,
}

impl IndexKey for DnsIndex {}

impl DnsIndex {
    fn of(object: &Object, settings: &Settings) -> Option<Self> {
        if object.meta.namespace == settings.namespace && records::is_source(object) {
            return Some(Self::RecordSources);
        }
        nameserver::is_nameserver_pod(object).then_some(Self::NameserverPods)
    }
}
