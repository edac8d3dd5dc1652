//! What `tailkeeper status` and the metrics show of an object.

use std::net::IpAddr;

use jiff::Timestamp;
use tailkeeper_engine::Object;

use crate::base::{Problem, READY};
use crate::cache::{Listing, ObjectExt, View};
use crate::policy::{lifecycle, selection, served};

/// What a person wants to know of an object, whatever its kind.
#[derive(Debug, Default)]
pub struct Summary {
    pub problem: Option<Problem>,
    /// The names and addresses under which it is reached, or which it reaches.
    pub addresses: Vec<String>,
    /// The tags that it asks for, for its devices or its Tailscale Service.
    pub tags: Vec<String>,
    /// Whether Funnel opens it to the internet.
    pub is_public: bool,
    /// When the first of its certificates expires.
    pub certificate_expiry: Option<Timestamp>,
    pub count: Option<ReplicaCount>,
    pub replicas: Vec<ReplicaSummary>,
}

impl Summary {
    /// The reason of the object's `Ready` condition.
    pub fn reason(&self) -> String {
        match &self.problem {
            Some(problem) => problem.cause.to_string(),
            None => READY.into(),
        }
    }
}

/// How many replicas a resource asks for, and how many of them work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicaCount {
    pub desired: u32,
    pub ready: u32,
}

#[derive(Debug)]
pub struct ReplicaSummary {
    pub name: String,
    pub fqdn: Option<String>,
    pub ips: Vec<IpAddr>,
    pub problem: Option<Problem>,
}

/// Whether `tailkeeper status` and the metrics show the object.
pub fn is_listed(view: &View, object: &Object) -> bool {
    if !object.is_ours(view) && !is_still_served(view, object) {
        return false;
    }
    object.descriptor().is_some_and(|descriptor| !matches!(descriptor.listing, Listing::Never))
}

/// Whether an object that is no longer ours keeps its proxies, because it is suspended or a setting has changed.
fn is_still_served(view: &View, object: &Object) -> bool {
    if lifecycle::is_suspended(object) && !served::usages(view, object).is_empty() {
        return true;
    }
    selection::deselected_by_setting(view, object).is_some()
}
