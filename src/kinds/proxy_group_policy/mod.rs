//! ProxyGroupPolicy: the groups that a namespace may use. The rules enforce it, so it has no children and no status.

mod generated_policies;

use tailkeeper_api::ProxyGroupPolicy;

use crate::apply::Plan;
use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Index, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyGroupPolicy::KIND,
    crd: Crd::Recent,
    decode: ProxyGroupPolicy::decode,
    resource: as_resource::<ProxyGroupPolicy>,
    ownership: Ownership::ALL,
    parent_of: |_, _| None,
    index: |object, _| {
        if object.kind == ProxyGroupPolicy::KIND {
            object.add_to([Index::Policies(object.meta.namespace.to_string())]);
        }
    },
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Never,
    devices: None,
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: |_, _| Plan::default(),
    close: |_, _| Vec::new(),
    tasks: &[generated_policies::TASK],
    report: |_, _| None,
};
