//! Which kinds are watched, for each way of running.

use std::sync::Arc;

use tailkeeper_engine::Kind;
use tailkeeper_engine::{Decoded, Need, Watch};

use crate::base::Settings;
use crate::cache::bodies::{IngressClass, Node, PodDisruptionBudget};
use crate::cache::{
    Body, ConfigMap, Crd, Deployment, Descriptor, EndpointSlice, Event, Pod, Role, Secret, StatefulSet, StatusOwner,
    own_namespace,
};
use crate::controller::Kinds;

/// How much of the cluster is cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage<'a> {
    /// What the rules read. Secrets are left out if we may not read them.
    Admission,
    /// What can have our finalizers, records or a rollout pause. Kinds whose CRDs are gone are left out.
    Finalizers,
    /// Everything, for a command that may meet an older official operator.
    Survey,
    Everything,
    /// The objects of one namespace that carry their health, for someone who may read no other.
    Namespace(&'a str),
}

type Decoder = fn(&str) -> Decoded;
const METADATA: Decoder = |_| Ok(Arc::new(()));

/// The kinds that have no descriptor: children, and what plans look up. The rules read the first three.
const SUPPORTING: [(Kind, Decoder); 16] = [
    (Kind::SECRET, Secret::decode),
    (Kind::SERVICE_ACCOUNT, METADATA),
    (Kind::NAMESPACE, METADATA),
    (Kind::INGRESS_CLASS, IngressClass::decode),
    (Kind::ENDPOINT_SLICE, EndpointSlice::decode),
    (Kind::NODE, Node::decode),
    (Kind::CONFIG_MAP, ConfigMap::decode),
    (Kind::ROLE, Role::decode),
    (Kind::ROLE_BINDING, METADATA),
    (Kind::STATEFUL_SET, StatefulSet::decode),
    (Kind::DEPLOYMENT, Deployment::decode),
    (Kind::POD, Pod::decode),
    (Kind::DISRUPTION_BUDGET, PodDisruptionBudget::decode),
    (Kind::NETWORK_POLICY, METADATA),
    (Kind::EVENT, Event::decode),
    (Kind::SERVICE_MONITOR, METADATA),
];

pub fn decode(kind: Kind, json: &str) -> Decoded {
    SUPPORTING.iter().find(|(supporting, _)| *supporting == kind).map_or(METADATA, |(_, decode)| *decode)(json)
}

impl Coverage<'_> {
    pub fn watches(self, settings: &Settings, kinds: Kinds) -> Vec<Watch> {
        if let Self::Namespace(namespace) = self {
            let kinds = kinds.descriptors().filter(|it| it.kind.is_namespaced && it.status == StatusOwner::Shared);
            let need = |crd| if crd == Crd::BuiltIn { Need::Always } else { Need::IfInstalled };
            let watch =
                |it: &Descriptor| Watch { kind: it.kind, namespace: namespace.into(), only: None, need: need(it.crd) };
            return kinds.map(watch).collect();
        }
        let mut watches = vec![Watch::crd(Kind::SERVICE_MONITOR, Need::Always)];
        for &Descriptor { kind, crd, .. } in kinds.descriptors() {
            let need = match crd {
                // The official operator serves none of these.
                Crd::Optional if self == Self::Admission => continue,
                Crd::Optional => Need::WithCrd,
                Crd::Own => Need::IfInstalled,
                Crd::BuiltIn => Need::Always,
                Crd::Required if self == Self::Survey => Need::Always,
                Crd::Required | Crd::Recent => Need::IfFound,
            };
            // The RBAC of an earlier release may lack it.
            watches.extend((crd == Crd::Optional).then(|| Watch::crd(kind, Need::IfInstalled)));
            watches.push(Watch { kind, namespace: String::new(), only: None, need });
        }
        if self == Self::Finalizers {
            let local =
                |kind| Watch { kind, namespace: settings.namespace.clone(), only: None, need: Need::IfPermitted };
            watches.extend([Kind::STATEFUL_SET, Kind::CONFIG_MAP].map(local));
        }
        let has_children = matches!(self, Self::Survey | Self::Everything);
        for &(kind, _) in if has_children { &SUPPORTING[..] } else { &SUPPORTING[..3] } {
            // Slices tell whether users' Services have backends. Of all else, only the proxies' namespace matters.
            let is_local = kind.is_namespaced && kind != Kind::ENDPOINT_SLICE;
            let namespace = if is_local { settings.namespace.clone() } else { String::new() };
            // Only an Event says why a Pod was never created.
            let only = (kind == Kind::EVENT).then(|| ("reason", "FailedCreate".into()));
            let need = match kind {
                _ if kind == Kind::SECRET && self == Self::Admission => Need::IfPermitted,
                _ if kind == Kind::SERVICE_MONITOR => Need::WithCrd,
                // The RBAC of an earlier release lacks these.
                _ if [Kind::NAMESPACE, Kind::NETWORK_POLICY].contains(&kind) => Need::IfInstalled,
                _ => Need::Always,
            };
            let (own, own_namespace) = (own_namespace::kind(settings, kind), settings.own_namespace.clone());
            watches.extend((own != kind).then_some(Watch { kind: own, namespace: own_namespace, only: None, need }));
            watches.push(Watch { kind, namespace, only, need });
        }
        watches
    }
}
