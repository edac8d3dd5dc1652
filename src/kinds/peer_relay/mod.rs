//! PeerRelay: a StatefulSet of relays, each behind a load balancer of its own.

mod endpoints;
mod load_balancer;
mod plan;
mod status;

use tailkeeper_api::PeerRelay;
use tailkeeper_engine::Cached;

use crate::base::Subject;
use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Devices, Listing, Ownership, StatusOwner, as_resource, custom_kind};
use crate::controller::Controller;
use crate::converge;

custom_kind!(PeerRelay, "PeerRelay", "peerrelays", is_namespaced: false);

const DESCRIPTOR: Descriptor = Descriptor {
    kind: PeerRelay::KIND,
    crd: Crd::Recent,
    decode: PeerRelay::decode,
    resource: as_resource::<PeerRelay>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| Subject::labelled(meta, PeerRelay::KIND, "peerrelay", None),
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("pr"),
    devices: Some(Devices {
        tailnet: |object| object.body::<PeerRelay>()?.spec.tailnet.clone(),
        writes_pod_uid: false,
        ..Devices::proxies(|object| Some(object.body::<PeerRelay>()?.spec.tags.clone()))
    }),
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<PeerRelay>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};
