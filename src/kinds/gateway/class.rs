//! GatewayClass: it makes Gateways ours, and has no settings.

use std::sync::Arc;

use tailkeeper_api::gateway::{CONTROLLER, GatewayClass};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::Lookup;
use tailkeeper_rules::gateway::class_refusal;

use super::conditions::{ACCEPTED, true_unless_refused};
use crate::base::{Cause, Problem, Settings, problem};
use crate::cache::{Body, Crd, Descriptor, Listing, ObjectExt, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::status::Report;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: GatewayClass::KIND,
    crd: Crd::Optional,
    decode: GatewayClass::decode,
    resource: as_resource::<GatewayClass>,
    ownership: Ownership { may_be_ours: names_our_controller, is_ours: |_, _| true },
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[],
    status: StatusOwner::Shared,
    listing: Listing::WhenFaulty("gc"),
    devices: None,
    exposer: None,
};

pub const CLASS: Controller = Controller { report, ..Controller::read_only(&DESCRIPTOR) };

fn names_our_controller(object: &Object, _: &Settings) -> bool {
    object.body::<GatewayClass>().is_some_and(|class| class.is_ours())
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let class = Cached::<GatewayClass>::of(object)?;
    if !object.is_ours(view) {
        return None;
    }

    let refusal = class_refusal(&class);
    let mut report = Report::default();
    report.conditions.push(true_unless_refused(ACCEPTED, refusal.as_ref()).observing(object));
    report.set_verdict(view, object, refusal.map(|refusal| Problem::new(Cause::Invalid, refusal)));
    Some(report)
}

/// Fails unless Gateways of this class can be served.
pub fn check(view: &View, name: &str) -> Result<(), Problem> {
    let Some(class) = view.gateway_class(name) else {
        return Err(problem!(
            GatewayClassMissing,
            "there is no GatewayClass {name:?}; run `helm upgrade` now that its CRD exists, or create it with the \
             controllerName {CONTROLLER}"
        ));
    };
    if !class.is_ours() || class_refusal(&class).is_some() {
        return Err(problem!(Invalid, "spec.gatewayClassName: GatewayClass {name:?} is not accepted; see its status"));
    }
    Ok(())
}
