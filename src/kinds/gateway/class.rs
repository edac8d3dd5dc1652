//! GatewayClass: it makes Gateways ours, and has no settings.

use tailkeeper_api::gateway::{CONTROLLER, GatewayClass};
use tailkeeper_engine::Cached;
use tailkeeper_rules::Lookup;
use tailkeeper_rules::gateway::class_refusal;

use crate::apply::Plan;
use crate::base::{Cause, Problem, problem};
use crate::cache::{Body, Crd, Descriptor, Listing, ObjectExt, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::status::Report;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: GatewayClass::KIND,
    crd: Crd::Optional,
    decode: GatewayClass::decode,
    resource: as_resource::<GatewayClass>,
    ownership: Ownership {
        may_be_ours: |object, _| object.body::<GatewayClass>().is_some_and(|class| class.is_ours()),
        is_ours: |_, _| true,
    },
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[],
    status: StatusOwner::Shared,
    listing: Listing::WhenFaulty("gc"),
    devices: None,
    exposer: None,
};

pub const CLASS: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: |_, _| Plan::default(),
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(report(view, &Cached::of(object).filter(|_| object.is_ours(view))?)),
};

fn report(view: &View, class: &Cached<GatewayClass>) -> Report {
    let refusal = class_refusal(class);
    let accepted = super::condition("Accepted", refusal.as_ref()).observing(&class.object);
    let mut report = Report { conditions: vec![accepted], ..Report::default() };
    report.set_verdict(view, &class.object, refusal.map(|refusal| Problem::new(Cause::Invalid, refusal)));
    report
}

/// Fails unless Gateways of this class can be served.
pub fn check(view: &View, name: &str) -> Result<(), Problem> {
    match view.gateway_class(name) {
        Some(class) if class.is_ours() && class_refusal(&class).is_none() => Ok(()),
        Some(_) => {
            Err(problem!(Invalid, "spec.gatewayClassName: GatewayClass {name:?} is not accepted; see its status"))
        }
        None => Err(problem!(
            GatewayClassMissing,
            "there is no GatewayClass {name:?}; run `helm upgrade` now that its CRD exists, or create it with the \
             controllerName {CONTROLLER}"
        )),
    }
}
