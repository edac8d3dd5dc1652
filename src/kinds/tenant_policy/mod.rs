//! TenantPolicy: what the namespaces that it selects may use. The rules enforce it, so it has no children.

mod status;

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Cached, Kind, Object};

use crate::apply::Plan;
use crate::base::Settings;
use crate::cache::{Body, Crd, Descriptor, Index, Listing, ObjectExt, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::policy::{lifecycle, tally, violators};

const DESCRIPTOR: Descriptor = Descriptor {
    kind: TenantPolicy::KIND,
    crd: Crd::Own,
    decode: TenantPolicy::decode,
    resource: as_resource::<TenantPolicy>,
    ownership: Ownership::ALL,
    parent_of: |_, _| None,
    index,
    finalizers: &[],
    status: StatusOwner::Operator,
    listing: Listing::WhenFaulty("tp"),
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: |_, _| Plan::default(),
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

/// It sees objects of every kind: the policies, and the objects that they judge.
fn index(object: &mut Object, settings: &Settings) {
    if let Some(policy) = object.body::<TenantPolicy>() {
        let first_label = policy.spec.namespace_selector.match_labels.first_key_value();
        object.add_to([Index::TenantPolicies(first_label.map(|(key, value)| (key.into(), value.into())))]);
    }
    if object.kind == Kind::NAMESPACE {
        status::index_namespace(object);
    }
    // A suspended object may be served although it no longer asks for anything.
    let is_judged = object.resource().is_some_and(|resource| resource.tenant_metadata().is_some());
    if is_judged && (lifecycle::is_suspended(object) || object.may_be_ours(settings)) {
        object.add_to([Index::Tenants(object.meta.namespace.to_string())]);
    }
    object.add_to(tally::indexes(object, settings));
    object.add_to(violators::index(object, settings));
}
