//! Ingress: served by a proxy of its own, or as a Tailscale Service on a ProxyGroup.

mod plan;
mod routes;
mod status;

use std::sync::Arc;

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_rules::Resource;

use crate::model::labels::{FINALIZER, GROUP_INGRESS_FINALIZER};
use crate::model::{
    Body, Cached, Crd, Descriptor, Devices, Exposer, Index, Listing, Object, Ownership, Parent, Settings, StatusOwner,
    Subject, converge,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: Ingress::KIND,
    crd: Crd::BuiltIn,
    decode: Ingress::decode,
    resource: |object| object.body().map(Resource::Ingress),
    ownership: Ownership::Some {
        may_be_ours: |object, settings| selected(object, settings).is_some(),
        is_ours: |_, _| true,
    },
    parent_of: |_, meta| Subject::labelled(meta, Ingress::KIND, "ingress", Some("ingress_resource")),
    index: |object, settings| {
        object.add_to(
            selected(object, settings).and_then(|it| Some(Index::GroupMembers(it.metadata.proxy_group()?.into()))),
        )
    },
    finalizers: &[FINALIZER, GROUP_INGRESS_FINALIZER],
    child_finalizers: &[],
    plan: converge::plan::<Ingress>,
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
    status: StatusOwner::Shared,
    listing: Listing::Always("ing"),
    devices: Some(Devices::PROXIES),
    exposer: Some(Exposer {
        finalizer: GROUP_INGRESS_FINALIZER,
        group: |object| object.meta.annotation(tailkeeper_api::annotations::PROXY_GROUP),
        tags: |object| {
            object
                .body::<Ingress>()
                .and_then(|it| Some(it.metadata.tags()?.into_iter().map(Into::into).collect()))
                .unwrap_or_default()
        },
        listeners: routes::on_group,
        replacement: |view, object| Some(Ingress::blueprint(view, &Cached::of(object)?)),
    }),
};

fn selected(object: &Object, settings: &Settings) -> Option<Arc<Ingress>> {
    object.body::<Ingress>().filter(|ingress| ingress.mode(&settings.ingress_class) != IngressMode::NotOurs)
}
