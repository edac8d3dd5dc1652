//! ProxyClass: settings that other kinds lay over their Pods.

mod plan;
mod status;

use tailkeeper_api::ProxyClass;
use tailkeeper_rules::Resource;

use crate::model::*;

custom_kind!(ProxyClass, "ProxyClass", "proxyclasses", is_namespaced: false);

pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyClass::KIND,
    crd: Crd::Required,
    decode: ProxyClass::decode,
    resource: |object| object.body().map(Resource::ProxyClass),
    ownership: Ownership::All,
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[FINALIZER],
    child_finalizers: &[],
    plan: converge::plan::<ProxyClass>,
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
    status: StatusOwner::Operator,
    listing: Listing::WhenFaulty("pc"),
    devices: None,
    exposer: None,
};
