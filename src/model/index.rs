//! The ways to find objects other than by name. A kind adds keys of its own through its descriptor.

use tailkeeper_rules::Claim;

use crate::model::records::names::{self};
use crate::model::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// A subject's children, Pods aside.
    Children(Subject),
    /// The Pods of a subject's workloads.
    Pods(Subject),
    /// The Pods that we write files for.
    FileReaders,
    /// The objects that ask for one name.
    Claim(Claim),
    /// The objects that say they hold a Tailscale Service, or have yet to release it.
    Holders(ServiceName),
    /// The Services and Ingresses that name a ProxyGroup.
    GroupMembers(String),
    /// The objects whose devices or Tailscale Services are on a Tailnet.
    TailnetUsers(TailnetName),
    /// The ProxyGroupPolicies of a namespace.
    Policies(String),
    /// The EndpointSlices of a Service.
    Slices(Name),
    /// The Service that holds a node port.
    NodePort(i32),
    /// The PodDisruptionBudgets that users made.
    ForeignBudgets,
    /// The Deployments and Pods of the official operator.
    OfficialOperator,
    /// The Events about the object with this UID.
    Events(String),
}

impl IndexKey for Index {}

pub fn add_to_indexes(object: &mut Object, json: &str, settings: &Settings, kinds: &[&'static Descriptor]) {
    let (kind, is_local) = (object.kind, object.meta.namespace == settings.namespace);
    // This one comes first, where `ObjectExt::owner` looks for it.
    let owner = is_local.then(|| Subject::owning(kind, &object.meta, kinds)).flatten();
    object.add_to(owner.map(if kind == Kind::POD { Index::Pods } else { Index::Children }));
    object.add_to((kind == Kind::POD && object.owner().is_some()).then_some(Index::FileReaders));
    let claims = object.resource().map(|resource| tailkeeper_rules::claims(&resource, settings));
    object.add_to(claims.into_iter().flatten().map(Index::Claim));

    for entry in NameRecord::unverified(object).iter().flat_map(NameRecord::all) {
        object.add_to([Index::Holders(entry.name.clone()), Index::TailnetUsers(entry.tailnet.clone())]);
    }
    let asked = ServiceName::asked_by(object).filter(|_| names::is_finalized(object));
    object.add_to(asked.filter(|asked| object.held_names().all(|held| held != asked)).map(Index::Holders));
    if object.devices().is_some() && !kind.is_namespaced {
        object.add_to([Index::TailnetUsers(TailnetName::of(object))]);
    }

    let group = object.exposer().and_then(|exposer| (exposer.group)(object)).filter(|group| !group.is_empty());
    let is_member = kind.is_namespaced && object.may_be_ours(settings);
    object.add_to(group.filter(|_| is_member).map(|group| Index::GroupMembers(group.into())));
    let service = object.meta.label(labels::SLICE_SERVICE).filter(|_| kind == Kind::ENDPOINT_SLICE);
    object.add_to(service.map(|name| Index::Slices(Name::new(&object.meta.namespace, name))));
    object.add_to(object.body::<Event>().and_then(|event| event.involved_object.uid.clone()).map(Index::Events));
    object.add_to((kind == Kind::DISRUPTION_BUDGET && object.owner().is_none()).then_some(Index::ForeignBudgets));
    object.add_to(official::is_workload(object, json).then_some(Index::OfficialOperator));
    kinds.iter().for_each(|descriptor| (descriptor.index)(object, settings));
}
