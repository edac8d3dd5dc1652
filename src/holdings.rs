//! The record, on an Ingress, a Service or a ProxyGroup, of the Tailscale Services that it holds.
//!
//! A name is entered before the tailnet hears of it, and erased after the tailnet has let go of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_rules::Claim;

use crate::cache::{Object, View};
use crate::cluster::Kind;
use crate::labels::{API_SERVER_FINALIZER, GROUP_INGRESS_FINALIZER, GROUP_SERVICE_FINALIZER};
use crate::problem::Problem;
use crate::seal;
use crate::tailnets::TailnetName;

pub const ANNOTATION: &str = "tailkeeper.dev/tailscale-services";

/// The name of a Tailscale Service, in lower case. It displays with its `svc:` prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceName(String);

impl ServiceName {
    pub fn new(hostname: &str) -> Self {
        Self(hostname.to_ascii_lowercase())
    }

    /// From the form with the prefix.
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("svc:").map(Self::new)
    }

    /// The name that an object asks for, even while it is being deleted.
    pub fn asked_by(object: &Object) -> Option<Self> {
        object.claims().find_map(Self::in_claim)
    }

    pub fn in_claim(claim: &Claim) -> Option<Self> {
        match claim {
            Claim::TailscaleService(hostname) => Some(Self::new(hostname)),
            _ => None,
        }
    }

    pub fn claim(&self) -> Claim {
        Claim::TailscaleService(self.0.clone())
    }

    /// Its MagicDNS name on the tailnet with this domain.
    pub fn under(&self, tailnet_domain: &str) -> String {
        format!("{}.{tailnet_domain}", self.0)
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "svc:{}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub name: ServiceName,
    pub tailnet: TailnetName,
    /// The ProxyGroup that serves it.
    pub group: String,
}

impl Holding {
    pub fn is(&self, name: &ServiceName, tailnet: &TailnetName) -> bool {
        self.name == *name && self.tailnet == *tailnet
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holdings {
    /// The holder's UID: a copy of it holds nothing.
    uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Holding>,
    /// The one that takes the place of `current` once the tailnet has granted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Holding>,
    /// Those that are yet to be released.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<Holding>,
    /// The tags that the holder asked for when its name was taken over. Until it asks for others, none are applied.
    #[serde(default, rename = "inheritedTags", skip_serializing_if = "Option::is_none")]
    pub inherited_tags: Option<Vec<String>>,
}

impl Holdings {
    pub fn new(holder: &Object, current: Option<Holding>) -> Self {
        Self { uid: holder.meta.uid.clone(), current, next: None, former: Vec::new(), inherited_tags: None }
    }

    /// The record, if we wrote it.
    pub fn recorded(view: &View, holder: &Object) -> Option<Self> {
        seal::open(view, holder, ANNOTATION).filter(|holdings: &Self| holdings.belong_to(holder))
    }

    /// What the annotation says, whoever wrote it. It is good for finding candidates, and for nothing else.
    pub fn alleged(holder: &Object) -> Option<Self> {
        let holdings: Self = serde_json::from_str(holder.meta.annotation(ANNOTATION)?).ok()?;
        holdings.belong_to(holder).then_some(holdings)
    }

    fn belong_to(&self, holder: &Object) -> bool {
        self.uid == holder.meta.uid && finalizer(holder.kind).is_some()
    }

    pub fn all(&self) -> impl Iterator<Item = &Holding> {
        self.current.iter().chain(&self.next).chain(&self.former)
    }

    /// The entry for a name that is in use, or about to be.
    pub fn active(&self, name: &ServiceName, tailnet: &TailnetName) -> Option<&Holding> {
        self.current.iter().chain(&self.next).find(|held| held.is(name, tailnet))
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// Enters the name that the holder asks for. Another that it has stays current until [`Self::promote`].
    pub fn enter(&mut self, holding: Holding) {
        let is_same_name = self.current.as_ref().is_some_and(|current| current.is(&holding.name, &holding.tailnet));
        self.inherited_tags.take_if(|_| !is_same_name);
        let is_next = self.next.as_ref().is_some_and(|next| next.is(&holding.name, &holding.tailnet));
        self.former.extend(self.next.take());
        self.erase(&holding.name, &holding.tailnet);
        *(if is_next || self.current.is_some() { &mut self.next } else { &mut self.current }) = Some(holding);
    }

    /// Makes the next name the current one.
    pub fn promote(&mut self) {
        if let Some(next) = self.next.take() {
            self.former.extend(self.current.replace(next));
        }
    }

    pub fn erase(&mut self, name: &ServiceName, tailnet: &TailnetName) {
        self.current.take_if(|current| current.is(name, tailnet));
        self.next.take_if(|next| next.is(name, tailnet));
        self.former.retain(|former| !former.is(name, tailnet));
    }

    /// The merge patch that stores the record, and sets or removes the finalizer along with it.
    pub fn patch(&self, view: &View, holder: &Object, is_finalized: bool) -> Result<Value, Problem> {
        let (ours, mut finalizers) = (finalizer(holder.kind).unwrap_or_default(), holder.meta.finalizers.clone());
        if !is_finalized {
            finalizers.retain(|held| held != ours);
        } else if !holder.meta.has_finalizer(ours) && !holder.meta.is_deleting() {
            finalizers.push(ours.into());
        }
        let text = (!self.is_empty()).then(|| seal::close(view, holder, ANNOTATION, self)).transpose()?;
        Ok(json!({ "metadata": { "finalizers": finalizers, "annotations": { ANNOTATION: text } } }))
    }
}

/// The finalizer that an object of this kind has while it holds a name.
pub fn finalizer(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Ingress => Some(GROUP_INGRESS_FINALIZER),
        Kind::Service => Some(GROUP_SERVICE_FINALIZER),
        Kind::ProxyGroup => Some(API_SERVER_FINALIZER),
        _ => None,
    }
}

pub fn is_finalized(object: &Object) -> bool {
    finalizer(object.kind).is_some_and(|ours| object.meta.has_finalizer(ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(name: &str, group: &str) -> Holding {
        Holding { name: ServiceName::new(name), tailnet: TailnetName::OWN, group: group.into() }
    }

    fn with(current: Holding) -> Holdings {
        Holdings { uid: "u".into(), current: Some(current), next: None, former: vec![], inherited_tags: None }
    }

    #[test]
    fn a_rename_leaves_a_name_to_release_once_promoted_and_a_move_does_not() {
        let mut holdings = with(holding("a", "g"));
        holdings.enter(holding("A", "h"));
        assert_eq!(Vec::from_iter(holdings.all()), [&holding("a", "h")]);
        holdings.enter(holding("b", "h"));
        holdings.enter(holding("c", "h"));
        assert_eq!((&holdings.current, &holdings.former), (&Some(holding("a", "h")), &vec![holding("b", "h")]));
        holdings.promote();
        assert_eq!(Vec::from_iter(holdings.all()), [&holding("c", "h"), &holding("b", "h"), &holding("a", "h")]);
    }

    #[test]
    fn a_rename_that_is_undone_leaves_the_new_name_to_release() {
        let mut holdings = with(holding("a", "g"));
        holdings.enter(holding("b", "g"));
        holdings.enter(holding("a", "g"));
        assert_eq!(holdings.next, None);
        assert_eq!(Vec::from_iter(holdings.all()), [&holding("a", "g"), &holding("b", "g")]);
    }
}
