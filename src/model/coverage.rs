//! Which kinds are watched, for each way of running.

use std::sync::Arc;

use tailkeeper_engine::{Decoded, Need, Watch};

use crate::model::bodies::{IngressClass, Node, PodDisruptionBudget};
use crate::model::*;

/// How much of the cluster is cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// What the rules read. Secrets are left out if we may not read them.
    Admission,
    /// What can have our finalizers. Kinds whose CRDs are gone are left out.
    Finalizers,
    /// Everything, for a command that may meet an older official operator.
    Survey,
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Cluster,
    OwnNamespace,
}

type Decoder = fn(&str) -> Decoded;
const METADATA: Decoder = |_| Ok(Arc::new(()));

/// The kinds that have no descriptor: children, and what plans look up. The rules read the first two.
const SUPPORTING: [(Kind, Scope, Decoder); 14] = [
    (Kind::SECRET, Scope::OwnNamespace, Secret::decode),
    (Kind::SERVICE_ACCOUNT, Scope::OwnNamespace, METADATA),
    (Kind::INGRESS_CLASS, Scope::Cluster, IngressClass::decode),
    (Kind::ENDPOINT_SLICE, Scope::Cluster, EndpointSlice::decode),
    (Kind::NODE, Scope::Cluster, Node::decode),
    (Kind::CONFIG_MAP, Scope::OwnNamespace, ConfigMap::decode),
    (Kind::ROLE, Scope::OwnNamespace, METADATA),
    (Kind::ROLE_BINDING, Scope::OwnNamespace, METADATA),
    (Kind::STATEFUL_SET, Scope::OwnNamespace, StatefulSet::decode),
    (Kind::DEPLOYMENT, Scope::OwnNamespace, Deployment::decode),
    (Kind::POD, Scope::OwnNamespace, Pod::decode),
    (Kind::DISRUPTION_BUDGET, Scope::OwnNamespace, PodDisruptionBudget::decode),
    (Kind::EVENT, Scope::OwnNamespace, Event::decode),
    (Kind::SERVICE_MONITOR, Scope::OwnNamespace, METADATA),
];

pub fn decode(kind: Kind, json: &str) -> Decoded {
    SUPPORTING.iter().find(|(supporting, ..)| *supporting == kind).map_or(METADATA, |(.., decode)| *decode)(json)
}

impl Coverage {
    pub fn watches(self, cache: &Cache) -> Vec<Watch> {
        let mut watches = vec![Watch::crd(Kind::SERVICE_MONITOR)];
        for &&Descriptor { kind, crd, .. } in cache.kinds {
            let need = match crd {
                Crd::Optional => Need::WithCrd,
                Crd::Required | Crd::Recent if self == Self::Finalizers => Need::IfFound,
                Crd::Recent if self != Self::Everything => Need::IfFound,
                Crd::BuiltIn | Crd::Required | Crd::Recent => Need::Always,
            };
            watches.extend((crd == Crd::Optional).then(|| Watch::crd(kind)));
            watches.push(Watch { kind, namespace: String::new(), only: None, need });
        }
        let has_children = matches!(self, Self::Survey | Self::Everything);
        for &(kind, scope, _) in if has_children { &SUPPORTING[..] } else { &SUPPORTING[..2] } {
            let namespace = if scope == Scope::OwnNamespace { cache.settings.namespace.clone() } else { String::new() };
            // Only an Event says why a Pod was never created.
            let only = (kind == Kind::EVENT).then(|| ("reason", "FailedCreate".into()));
            let need = if kind == Kind::SECRET && self == Self::Admission { Need::IfPermitted } else { Need::Always };
            let need = if kind == Kind::SERVICE_MONITOR { Need::WithCrd } else { need };
            watches.push(Watch { kind, namespace, only, need });
        }
        watches
    }
}
