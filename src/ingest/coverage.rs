//! Which kinds are watched, for each way of running.

use std::sync::Arc;

use tailkeeper_engine::{Decoded, Kind, Need, Watch};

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

/// The kinds that have no descriptor, and that the rules read.
const READ_BY_RULES: [(Kind, Decoder); 3] =
    [(Kind::SECRET, Secret::decode), (Kind::SERVICE_ACCOUNT, METADATA), (Kind::NAMESPACE, METADATA)];

/// The other kinds that have no descriptor: children, and what plans look up.
const READ_BY_PLANS: [(Kind, Decoder); 13] = [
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

/// Decodes an object of a kind that has no descriptor.
pub fn decode(kind: Kind, json: &str) -> Decoded {
    match READ_BY_RULES.iter().chain(&READ_BY_PLANS).find(|(listed, _)| *listed == kind) {
        Some((_, decode)) => decode(json),
        None => METADATA(json),
    }
}

impl Coverage<'_> {
    pub fn watches(self, settings: &Settings, kinds: Kinds) -> Vec<Watch> {
        if let Self::Namespace(namespace) = self {
            return watches_within(namespace, kinds);
        }

        let mut watches = vec![Watch::crd(Kind::SERVICE_MONITOR, Need::Always)];
        for descriptor in kinds.descriptors() {
            watches.extend(self.watches_of_users_kind(descriptor));
        }
        if self == Self::Finalizers {
            for kind in [Kind::STATEFUL_SET, Kind::CONFIG_MAP] {
                watches.push(Watch {
                    kind,
                    namespace: settings.namespace.clone(),
                    only: None,
                    need: Need::IfPermitted,
                });
            }
        }
        for (kind, _) in READ_BY_RULES {
            watches.extend(self.watches_of_supporting_kind(settings, kind));
        }
        if matches!(self, Self::Survey | Self::Everything) {
            for (kind, _) in READ_BY_PLANS {
                watches.extend(self.watches_of_supporting_kind(settings, kind));
            }
        }
        watches
    }

    fn watches_of_users_kind(self, &Descriptor { kind, crd, .. }: &Descriptor) -> Vec<Watch> {
        let everywhere = |need| Watch { kind, namespace: String::new(), only: None, need };
        match crd {
            // The official operator serves none of these.
            Crd::Optional if self == Self::Admission => Vec::new(),
            // The RBAC of an earlier release may not let us read the CRD.
            Crd::Optional => vec![Watch::crd(kind, Need::IfInstalled), everywhere(Need::WithCrd)],
            Crd::Own => vec![everywhere(Need::IfInstalled)],
            Crd::BuiltIn => vec![everywhere(Need::Always)],
            Crd::Required if self == Self::Survey => vec![everywhere(Need::Always)],
            Crd::Required | Crd::Recent => vec![everywhere(Need::IfFound)],
        }
    }

    fn watches_of_supporting_kind(self, settings: &Settings, kind: Kind) -> Vec<Watch> {
        let need = if kind == Kind::SECRET && self == Self::Admission {
            Need::IfPermitted
        } else if kind == Kind::SERVICE_MONITOR {
            Need::WithCrd
        } else if kind == Kind::NAMESPACE || kind == Kind::NETWORK_POLICY {
            // The RBAC of an earlier release lacks these.
            Need::IfInstalled
        } else {
            Need::Always
        };

        let mut watches = Vec::new();
        let alias = own_namespace::kind(settings, kind);
        if alias != kind {
            watches.push(Watch { kind: alias, namespace: settings.own_namespace.clone(), only: None, need });
        }
        let mut watch = Watch { kind, namespace: String::new(), only: None, need };
        // Slices tell whether users' Services have backends. Of all else, only the proxies' namespace matters.
        if kind.is_namespaced && kind != Kind::ENDPOINT_SLICE {
            watch.namespace = settings.namespace.clone();
        }
        // Only an Event says why a Pod was never created.
        if kind == Kind::EVENT {
            watch.only = Some(("reason", "FailedCreate".into()));
        }
        watches.push(watch);
        watches
    }
}

/// The kinds that carry their health in annotations, in one namespace.
fn watches_within(namespace: &str, kinds: Kinds) -> Vec<Watch> {
    let mut watches = Vec::new();
    for &Descriptor { kind, crd, status, .. } in kinds.descriptors() {
        if kind.is_namespaced && status == StatusOwner::Shared {
            let need = if crd == Crd::BuiltIn { Need::Always } else { Need::IfInstalled };
            watches.push(Watch { kind, namespace: namespace.into(), only: None, need });
        }
    }
    watches
}
