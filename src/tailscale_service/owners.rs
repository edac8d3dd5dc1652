//! The annotation by which clusters share a Tailscale Service, or one group keeps it to itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tailkeeper_tailscale::api::Service;

use crate::records::installation::OwnerId;

const ANNOTATION: &str = "tailscale.com/owner-references";

/// The operators that own a Tailscale Service, in the order in which they joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwningClusters {
    #[serde(rename = "ownerRefs", default)]
    refs: Vec<Owner>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Owner {
    #[serde(rename = "operatorID", default)]
    operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<Exclusive>,
    /// Members that another operator wrote, which are written back as they are.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Owner {
    /// Whether this is the installation, under its present ID or an earlier one.
    fn is(&self, id: &OwnerId) -> bool {
        id.known.contains(&self.operator)
    }
}

/// The ProxyGroup that shares its Tailscale Service with nobody.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exclusive {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// Why a Tailscale Service cannot be ours. Each message goes on from "it".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("exists, and no operator made it")]
    Unowned,
    #[error("has an annotation {ANNOTATION} that cannot be read")]
    Unreadable,
    #[error("is the API server proxy of another cluster")]
    Exclusive,
    #[error("is in use by another cluster, and an API server proxy cannot share it")]
    Shared,
}

impl OwningClusters {
    /// The owners in the Tailscale Service's annotation. Fails unless there is at least one.
    pub fn of(service: &Service) -> Result<Self, Refusal> {
        let text = service.annotations.get(ANNOTATION).filter(|text| !text.is_empty()).ok_or(Refusal::Unowned)?;
        let owners: Self = serde_json::from_str(text).map_err(|_| Refusal::Unreadable)?;
        if owners.refs.is_empty() { Err(Refusal::Unowned) } else { Ok(owners) }
    }

    /// Sets the Tailscale Service's annotation to these owners.
    pub fn store(&self, service: &mut Service) {
        service.annotations.insert(ANNOTATION.into(), serde_json::to_string(self).unwrap_or_default());
    }

    /// Where the installation is in the list, if it is an owner.
    pub fn position(&self, id: &OwnerId) -> Option<usize> {
        self.refs.iter().position(|owner| owner.is(id))
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty()
    }

    /// Whether any owner is another cluster.
    pub fn has_other_than(&self, id: &OwnerId) -> bool {
        self.refs.iter().any(|owner| !owner.is(id))
    }

    /// These owners and the installation. Fails if it, or another owner, does not share.
    ///
    /// Within this cluster the registry has decided, so an entry of ours is taken over whichever object made it.
    pub fn with(mut self, id: &OwnerId, exclusive: Option<Exclusive>) -> Result<Self, Refusal> {
        let others: Vec<&Owner> = self.refs.iter().filter(|owner| !owner.is(id)).collect();
        if exclusive.is_some() && !others.is_empty() {
            return Err(Refusal::Shared);
        }
        if others.iter().any(|owner| owner.resource.is_some()) {
            return Err(Refusal::Exclusive);
        }

        match self.refs.iter_mut().find(|owner| owner.is(id)) {
            Some(ours) => ours.resource = exclusive,
            None => self.refs.push(Owner { operator: id.as_str().into(), resource: exclusive, unknown: Map::new() }),
        }
        Ok(self)
    }

    /// These owners less the installation, under any of its IDs.
    pub fn without(mut self, id: &OwnerId) -> Self {
        self.refs.retain(|owner| !owner.is(id));
        self
    }
}

/// Whether the Tailscale Service lists the installation among its owners.
pub fn is_owned_by(service: &Service, id: &OwnerId) -> bool {
    OwningClusters::of(service).is_ok_and(|owners| owners.position(id).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUP: &str = r#""resource":{"kind":"ProxyGroup","name":"pg","uid":"u"}"#;

    fn claim(annotation: &str, is_exclusive: bool) -> Result<String, Refusal> {
        let mut service =
            Service { annotations: [(ANNOTATION.into(), annotation.into())].into(), ..Service::default() };
        let group = Exclusive { kind: "ProxyGroup".into(), name: "pg".into(), uid: "u".into() };
        OwningClusters::of(&service)?.with(&OwnerId::new("us"), is_exclusive.then_some(group))?.store(&mut service);
        Ok(service.annotations[ANNOTATION].clone())
    }

    fn refs(entries: &str) -> String {
        format!(r#"{{"ownerRefs":[{entries}]}}"#)
    }

    #[test]
    fn a_shared_name_is_joined_once_and_others_entries_stay_whole() {
        let joined = refs(r#"{"operatorID":"them","later":1},{"operatorID":"us"}"#);
        assert_eq!(claim(&refs(r#"{"operatorID":"them","later":1}"#), false).as_ref(), Ok(&joined));
        assert_eq!(claim(&joined, false), Ok(joined));
    }

    #[test]
    fn our_own_entry_passes_from_one_object_to_the_next() {
        let shared = refs(r#"{"operatorID":"us"}"#);
        let exclusive = refs(&format!(r#"{{"operatorID":"us",{GROUP}}}"#));
        assert_eq!(claim(&shared, true).as_ref(), Ok(&exclusive));
        assert_eq!(claim(&exclusive.replace(r#""u""#, r#""restored""#), true).as_ref(), Ok(&exclusive));
        assert_eq!(claim(&exclusive, false), Ok(shared));
    }

    #[test]
    fn an_earlier_id_of_ours_is_no_second_owner_and_goes_with_us() {
        let mut us = OwnerId::new("us");
        us.known.insert("earlier".into());
        let owners = |entries| serde_json::from_str::<OwningClusters>(&refs(entries)).unwrap();
        let earlier = owners(r#"{"operatorID":"earlier"}"#);
        assert_eq!(earlier.clone().with(&us, None), Ok(earlier));
        assert!(owners(r#"{"operatorID":"earlier"},{"operatorID":"us"}"#).without(&us).is_empty());
    }

    #[test]
    fn what_belongs_to_others_is_refused() {
        for (annotation, is_exclusive, refusal) in [
            (String::new(), false, Refusal::Unowned),
            (refs(""), true, Refusal::Unowned),
            ("{".into(), false, Refusal::Unreadable),
            (refs(&format!(r#"{{"operatorID":"them",{GROUP}}}"#)), false, Refusal::Exclusive),
            (refs(r#"{"operatorID":"us"},{"operatorID":"them"}"#), true, Refusal::Shared),
        ] {
            assert_eq!(claim(&annotation, is_exclusive), Err(refusal), "{annotation}");
        }
    }
}
