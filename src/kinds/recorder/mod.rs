//! Recorder: a StatefulSet of session recorders, with its Secrets and RBAC.

mod addresses;
mod image;
mod key_secret;
mod plan;
mod status;
mod storage;
mod template;

pub use storage::has_volatile_recordings;

use tailkeeper_api::Recorder;
use tailkeeper_engine::Cached;

use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Devices, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::converge;

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Recorder::KIND,
    crd: Crd::Required,
    decode: Recorder::decode,
    resource: as_resource::<Recorder>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| plan::parent_of(meta),
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("rec"),
    devices: Some(Devices {
        tailnet: |object| object.body::<Recorder>()?.spec.tailnet.clone(),
        tags: |object| Some(object.body::<Recorder>()?.tags()),
        writes_pod_uid: false,
        holds_data: has_volatile_recordings,
        needs_approved_routes: |_| false,
        egress_target: |_, _| None,
        replica_with_key_in: key_secret::replica_with_key_in,
    }),
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Recorder>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};
