//! Connector: standalone proxies that advertise routes.

mod plan;
mod status;

use tailkeeper_api::Connector;
use tailkeeper_engine::Cached;

use crate::base::Subject;
use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Devices, Listing, Ownership, StatusOwner, as_resource, custom_kind};
use crate::controller::Controller;
use crate::converge;

custom_kind!(Connector, "Connector", "connectors", is_namespaced: false);

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Connector::KIND,
    crd: Crd::Required,
    decode: Connector::decode,
    resource: as_resource::<Connector>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| Subject::labelled(meta, Connector::KIND, plan::PARENT_TYPE, Some(plan::PARENT_TYPE)),
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("cn"),
    devices: Some(Devices {
        tailnet: |object| object.body::<Connector>()?.spec.tailnet.clone(),
        ..Devices::proxies(|object| Some(object.body::<Connector>()?.spec.tags.clone()))
    }),
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Connector>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};
