//! The ways to find objects other than by name.

use tailkeeper_api::{Ingress, Service};
use tailkeeper_rules::Claim;

use super::{Event, Object};
use crate::cluster::{Kind, Name};
use crate::holdings::{self, Holdings, ServiceName};
use crate::labels;
use crate::reconciler::dns;
use crate::reconciler::egress;
use crate::settings::Settings;
use crate::tailnets::TailnetName;
use crate::work::Subject;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// A subject's children, Pods aside.
    Children(Subject),
    /// The Pods of a subject's workloads.
    Pods(Subject),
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
    /// The Services that DNS records may lead to.
    RecordSources,
    NameserverPods,
    /// The ClusterIP Services that lead to an egress ProxyGroup.
    EgressFronts(String),
    /// The EndpointSlices that were made for a user's egress Service.
    EgressSlices(Name),
    /// The Service that holds a node port.
    NodePort(i32),
    /// The PodDisruptionBudgets that users made.
    ForeignBudgets,
    /// The Deployments and Pods of the official operator.
    OfficialOperator,
    /// The Events about the object with this UID.
    Events(String),
}

impl Index {
    pub(super) fn claim(&self) -> Option<&Claim> {
        if let Index::Claim(claim) = self { Some(claim) } else { None }
    }
}

pub(super) fn indexes(object: &Object, json: &str, settings: &Settings) -> Vec<Index> {
    let mut indexes = Vec::new();
    let meta = &object.meta;
    indexes.extend(object.owner.clone().map(if object.kind == Kind::Pod { Index::Pods } else { Index::Children }));
    if let Some(resource) = object.resource() {
        indexes.extend(tailkeeper_rules::claims(&resource, settings).into_iter().map(Index::Claim));
    }
    if let Some(holdings) = Holdings::alleged(object) {
        indexes.extend(holdings.all().map(|holding| Index::Holders(holding.name.clone())));
        indexes.extend(holdings.all().map(|holding| Index::TailnetUsers(holding.tailnet.clone())));
    }
    if holdings::is_finalized(object) {
        let asked = indexes.iter().filter_map(Index::claim).find_map(ServiceName::in_claim);
        indexes.extend(asked.map(Index::Holders).filter(|index| !indexes.contains(index)));
    }
    match object.kind {
        Kind::Service => {
            let Some(service) = object.body::<Service>() else { return indexes };
            let group = service.metadata.proxy_group().filter(|_| settings.selects_service(&service));
            indexes.extend(group.map(|group| Index::GroupMembers(group.into())));
            let is_local = meta.namespace == settings.namespace;
            indexes.extend((is_local && dns::records::is_source(object, &service)).then_some(Index::RecordSources));
            let egress_group = egress::group_of(meta).filter(|_| object.owner.is_some());
            indexes.extend(egress_group.map(|group| Index::EgressFronts(group.into())));
            let node_ports = service.spec.ports.iter().map(|port| port.node_port);
            let node_ports = node_ports.chain([service.spec.health_check_node_port]);
            indexes.extend(node_ports.filter(|port| *port != 0).map(Index::NodePort));
        }
        Kind::Ingress => {
            let ingress = object.body::<Ingress>().filter(|ingress| settings.selects_ingress(ingress));
            indexes
                .extend(ingress.and_then(|ingress| Some(Index::GroupMembers(ingress.metadata.proxy_group()?.into()))));
        }
        Kind::ProxyGroup | Kind::Connector | Kind::Recorder | Kind::PeerRelay => {
            indexes.push(Index::TailnetUsers(TailnetName::of(object)));
        }
        Kind::Pod if dns::is_nameserver_pod(meta) => indexes.push(Index::NameserverPods),
        Kind::ProxyGroupPolicy => indexes.push(Index::Policies(meta.namespace.to_string())),
        Kind::EndpointSlice => {
            let parent = meta.label(labels::PARENT_NAMESPACE).zip(meta.label(labels::PARENT_NAME));
            let parent = parent.filter(|_| matches!(object.owner, Some(Subject::Egress(_))));
            indexes.extend(parent.map(|(namespace, name)| Index::EgressSlices(Name::new(namespace, name))));
            indexes
                .extend(meta.label(labels::SLICE_SERVICE).map(|name| Index::Slices(Name::new(&meta.namespace, name))));
        }
        Kind::PodDisruptionBudget if object.owner.is_none() => indexes.push(Index::ForeignBudgets),
        Kind::Deployment | Kind::Pod if crate::official::is_workload(object, json) => {
            indexes.push(Index::OfficialOperator)
        }
        Kind::Event => {
            indexes.extend(object.body::<Event>().map(|event| Index::Events(event.involved_object.uid.clone())))
        }
        _ => {}
    }
    indexes
}
