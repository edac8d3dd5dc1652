//! Tailnet: credentials for a further tailnet.

mod plan;
mod status;

use tailkeeper_api::Tailnet;
use tailkeeper_rules::Resource;

use crate::model::*;

custom_kind!(Tailnet, "Tailnet", "tailnets", is_namespaced: false);

pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: Tailnet::KIND,
    crd: Crd::Recent,
    decode: Tailnet::decode,
    resource: |object| object.body().map(Resource::Tailnet),
    ownership: Ownership::All,
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[FINALIZER],
    child_finalizers: &[],
    plan: converge::plan::<Tailnet>,
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
    status: StatusOwner::Operator,
    listing: Listing::Always("tn"),
    devices: None,
    exposer: None,
};
