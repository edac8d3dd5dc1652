//! The tree that `status` shows. These types are its JSON output.

use std::net::IpAddr;

use serde::Serialize;

use crate::base::{Cause, Problem};

/// An object or a part of the operator, with its replicas and the objects that it serves.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailscale_service: Option<TailscaleService>,
    /// What needs attention, although it does not keep traffic from flowing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Whether no operator runs, so that its health may be out of date.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    pub replicas: Vec<Replica>,
    /// The Ingresses, Services and Gateways on a ProxyGroup.
    pub serves: Vec<Node>,
}

/// The name under which a ProxyGroup serves an object.
#[derive(Serialize)]
pub struct TailscaleService {
    /// With `svc:`, as a grant names it.
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// Whether another cluster serves it too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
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

impl Node {
    /// Whether it, or anything that it serves, is not ready.
    pub fn has_fault(&self) -> bool {
        !self.health.ready || self.serves.iter().any(Self::has_fault)
    }
}

pub fn mark_stale(nodes: &mut [Node]) {
    for node in nodes {
        node.stale = true;
        mark_stale(&mut node.serves);
    }
}

/// Leaves out all that is ready. The unhealthy members of a healthy group take its place.
pub fn only_unhealthy(nodes: Vec<Node>) -> Vec<Node> {
    let mut unhealthy = Vec::new();
    for mut node in nodes {
        node.serves = only_unhealthy(node.serves);
        node.replicas.retain(|replica| !replica.health.ready);
        if node.health.ready {
            unhealthy.extend(node.serves);
        } else {
            unhealthy.push(node);
        }
    }
    unhealthy
}
