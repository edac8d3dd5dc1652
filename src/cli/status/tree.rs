//! Gathers what `status` shows. These types are its JSON output.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::PROXY_GROUP;

use crate::kinds;
use crate::model::records::health;
use crate::model::report::summary::Summary;
use crate::model::*;

/// The kinds that are shown, in order, with their short names.
fn listed() -> impl Iterator<Item = (Kind, &'static str)> {
    kinds::ALL.iter().filter_map(|descriptor| match descriptor.listing {
        Listing::Always(short) | Listing::WhenFaulty(short) => Some((descriptor.kind, short)),
        Listing::Never => None,
    })
}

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
    pub replicas: Vec<Replica>,
    /// The Ingresses and Services on a ProxyGroup.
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
    let objects = listed().flat_map(|(kind, _)| view.objects(kind)).filter(|object| object.is_ours(view));
    let nodes = match target {
        Some(target) => objects.filter(|object| target.matches(object)).collect::<Vec<_>>(),
        None => objects.filter(|object| !is_under_a_group(view, object)).collect(),
    };
    let is_noise = |object: &Object| object.descriptor().is_some_and(|it| matches!(it.listing, Listing::WhenFaulty(_)));
    let shown =
        |object| Some(node(view, object)).filter(|node| target.is_some() || !node.health.ready || !is_noise(object));
    operator(view).filter(|_| target.is_none()).into_iter().chain(nodes.into_iter().filter_map(shown)).collect()
}

/// The operator's own credentials have no object to speak for them.
fn operator(view: &View) -> Option<Node> {
    let health = Some(observe::tailnet::of_credentials(view, &TailnetName::OWN)?).into();
    Some(Node { kind: "Operator", name: view.settings.namespace.clone(), health, ..Node::default() })
}

/// What the operator has written on the objects of one namespace.
pub fn stored(view: &View, target: Option<&Target>) -> Vec<Node> {
    // The team need not know the operator's settings, such as its ingress class.
    let is_ours = |it: &Object| it.is_parent() && (it.is_ours(view) || it.meta.annotation(health::HEALTH).is_some());
    let objects = listed().flat_map(|(kind, _)| view.objects(kind)).filter(|object| is_ours(object));
    let objects = objects.filter(|object| target.is_none_or(|target| target.matches(object)));
    objects.map(|object| Node::new(object, health::summary(object))).collect()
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
    let group = object.meta.annotation(PROXY_GROUP).filter(|_| object.kind.is_namespaced);
    group.is_some_and(|group| view.object(ProxyGroup::KIND, &Name::global(group)).is_some())
}

fn node(view: &View, object: &Arc<Object>) -> Node {
    let group = object.body::<ProxyGroup>();
    let mut members =
        Vec::from_iter(group.iter().flat_map(|_| view.members(&Index::GroupMembers(object.meta.name.to_string()))));
    members.sort_by_key(|member| std::cmp::Reverse(member.kind));
    Node {
        variant: group.as_ref().map(|group| group.spec.type_.as_str()),
        serves: members.into_iter().map(|member| node(view, member)).collect(),
        ..Node::new(object, Report::of(view, object).summary)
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

    pub fn has_fault(&self) -> bool {
        !self.health.ready || self.serves.iter().any(Self::has_fault)
    }
}

#[derive(Clone)]
pub struct Target {
    kind: Kind,
    namespace: Option<String>,
    name: Option<String>,
}

impl Target {
    pub fn names_one(&self) -> bool {
        self.name.is_some()
    }

    fn matches(&self, object: &Object) -> bool {
        object.kind == self.kind
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == object.meta.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.meta.name)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.splitn(3, '/');
        // kubectl prints kinds with their group, as in `proxygroup.tailscale.com/ingress`.
        let word = parts.next().and_then(|kind| kind.split('.').next()).unwrap_or_default();
        let is_meant = |(kind, short): &(Kind, &str)| {
            [kind.name, kind.plural, short].iter().any(|name| name.eq_ignore_ascii_case(word))
        };
        let known =
            || format!("the kind must be one of {}", Vec::from_iter(listed().map(|(kind, _)| kind.0.name)).join(", "));
        let (kind, _) = listed().find(is_meant).ok_or_else(known)?;
        let mut rest: Vec<String> = parts.map(str::to_owned).collect();
        Ok(Self { kind, name: rest.pop(), namespace: rest.pop() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Name::new(self.namespace.clone().unwrap_or_default(), self.name.clone().unwrap_or_default());
        write!(f, "{} {:?}", self.kind, name.to_string())
    }
}
