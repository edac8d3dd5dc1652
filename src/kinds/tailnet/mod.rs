//! Tailnet: credentials for a further tailnet.

mod plan;
mod status;

use tailkeeper_api::Tailnet;
use tailkeeper_engine::Cached;

use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::converge;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Tailnet::KIND,
    crd: Crd::Recent,
    decode: Tailnet::decode,
    resource: as_resource::<Tailnet>,
    ownership: Ownership::ALL,
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("tn"),
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Tailnet>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};
