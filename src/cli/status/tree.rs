//! Gathers what `status` shows. These types are its JSON output.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Serialize;
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::PROXY_GROUP;
use tailkeeper_engine::{Name, Object};

use crate::base::{Cause, Problem, Subject, TailnetName, problem};
use crate::cache::{Body, Index, Listing, ObjectExt, View, official};
use crate::cli::target::{Target, listed};
use crate::installation::least_privilege;
use crate::kinds::api_proxy;
use crate::records::template::Inherited;
use crate::records::{health, installation};
use crate::status::{Summary, tailnet_faults};
use crate::workload;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// A ProxyGroup's type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'static str>,
    #[serde(flatten)]
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    pub addresses: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Whether Funnel opens it to the internet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
    /// If its Pod template is inherited, the fields that a refresh would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Vec<String>>,
    /// What that template leaves open, and a refresh would close.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refresh_closes: Vec<&'static str>,
    pub replicas: Vec<Replica>,
    /// The Ingresses, Services and Gateways on a ProxyGroup.
    pub serves: Vec<Node>,
}

#[derive(Serialize)]
pub struct Replica {
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub ips: Vec<IpAddr>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Health {
    pub ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cause>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl From<Option<Problem>> for Health {
    fn from(problem: Option<Problem>) -> Self {
        let message = problem.as_ref().map(Problem::to_string).unwrap_or_default();
        Self { ready: problem.is_none(), reason: problem.map(|problem| problem.cause), message }
    }
}

pub fn grow(view: &View, target: Option<&Target>) -> Vec<Node> {
    let objects =
        listed().flat_map(|(kind, _)| view.objects(kind)).filter(|object| crate::status::is_listed(view, object));
    let nodes = match target {
        Some(target) => objects.filter(|object| target.matches(&object.subject())).collect::<Vec<_>>(),
        None => objects.filter(|object| !is_under_a_group(view, object)).collect(),
    };
    let is_noise = |object: &Object| object.descriptor().is_some_and(|it| matches!(it.listing, Listing::WhenFaulty(_)));
    let shown =
        |object| Some(node(view, object)).filter(|node| target.is_some() || !node.health.ready || !is_noise(object));
    let own = [operator(view), api_server_proxy(view)].into_iter().flatten().filter(|_| target.is_none());
    own.chain(nodes.into_iter().filter_map(shown)).collect()
}

/// The operator's own credentials have no object to speak for them.
fn operator(view: &View) -> Option<Node> {
    let problem = tailnet_faults::of_credentials(view, &TailnetName::OWN).or_else(|| readable_secrets(view))?;
    let (name, health) = (view.settings.own_namespace.clone(), Some(problem).into());
    Some(Node { kind: "Operator", name, health, ..Node::default() })
}

fn readable_secrets(view: &View) -> Option<Problem> {
    if !installation::is_reconciled(view) || official::running(view).is_some() {
        return None;
    }
    let role = least_privilege::broad_role(view)?;
    Some(problem!(
        WriteFailed,
        "{role:?} lets proxies read every Secret beside them; see the operator's log for why it has not been narrowed"
    ))
}

fn api_server_proxy(view: &View) -> Option<Node> {
    let Summary { problem, addresses, .. } = api_proxy::status::summary(view)?;
    let (name, health) = (api_proxy::NAME.into(), problem.into());
    let node = Node { kind: "APIServerProxy", name, health, addresses, ..Node::default() };
    Some(node.with_template_of(view, &api_proxy::TASK.on("")))
}

/// What the operator has written on the objects of one namespace.
pub fn stored(view: &View, target: Option<&Target>) -> Vec<Node> {
    // The team need not know the operator's settings, such as its ingress class.
    let is_ours = |it: &Object| it.is_parent() && (it.is_ours(view) || it.meta.annotation(health::HEALTH).is_some());
    let objects = listed().flat_map(|(kind, _)| view.objects(kind)).filter(|object| is_ours(object));
    let objects = objects.filter(|object| target.is_none_or(|target| target.matches(&object.subject())));
    objects.map(|object| Node::new(object, crate::status::health::summary(object))).collect()
}

/// Leaves out all that is ready. The unhealthy members of a healthy group take its place.
pub fn unhealthy(nodes: Vec<Node>) -> Vec<Node> {
    let prune = |mut node: Node| {
        node.serves = unhealthy(node.serves);
        node.replicas.retain(|replica| !replica.health.ready);
        if node.health.ready { node.serves } else { vec![node] }
    };
    nodes.into_iter().flat_map(prune).collect()
}

fn is_under_a_group(view: &View, object: &Object) -> bool {
    let group = object.meta.annotation(PROXY_GROUP).filter(|_| object.kind.is_namespaced && object.exposer().is_some());
    group.is_some_and(|group| view.object(ProxyGroup::KIND, &Name::global(group)).is_some())
}

fn node(view: &View, object: &Arc<Object>) -> Node {
    let group = object.body::<ProxyGroup>();
    let mut members =
        Vec::from_iter(group.iter().flat_map(|_| view.members(&Index::GroupMembers(object.meta.name.to_string()))));
    members.retain(|member| member.is_ours(view));
    members.sort_by_key(|member| std::cmp::Reverse(member.kind));
    Node {
        variant: group.as_ref().map(|group| group.spec.type_.as_str()),
        serves: members.into_iter().map(|member| node(view, member)).collect(),
        ..Node::new(object, crate::kinds::ALL.report(view, object).summary).with_template_of(view, &object.subject())
    }
}

impl Node {
    fn new(object: &Object, summary: Summary) -> Self {
        let replicas = summary.replicas.into_iter().map(|replica| Replica {
            name: replica.name,
            health: replica.problem.into(),
            device: replica.fqdn,
            ips: replica.ips,
        });
        Self {
            kind: object.kind.name,
            namespace: object.meta.namespace.to_string(),
            name: object.meta.name.to_string(),
            health: summary.problem.into(),
            desired_replicas: summary.count.map(|count| count.desired),
            ready_replicas: summary.count.map(|count| count.ready),
            addresses: summary.addresses,
            tags: summary.tags,
            public: summary.is_public,
            replicas: replicas.collect(),
            ..Self::default()
        }
    }

    fn with_template_of(self, view: &View, subject: &Subject) -> Self {
        let Some((_, inherited)) = Inherited::of(view, subject) else { return self };
        Self {
            refresh_closes: workload::inherit::weaknesses(&inherited),
            inherited: Some(inherited.differences),
            ..self
        }
    }

    pub fn has_fault(&self) -> bool {
        !self.health.ready || self.serves.iter().any(Self::has_fault)
    }
}
