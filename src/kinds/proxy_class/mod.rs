//! ProxyClass: settings that other kinds lay over their Pods.

mod plan;
mod status;

use tailkeeper_api::ProxyClass;
use tailkeeper_engine::Cached;

use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::converge;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyClass::KIND,
    crd: Crd::Required,
    decode: ProxyClass::decode,
    resource: as_resource::<ProxyClass>,
    ownership: Ownership::ALL,
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::WhenFaulty("pc"),
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<ProxyClass>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};
