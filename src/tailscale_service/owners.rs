//! The annotation by which clusters share a Tailscale Service, or one group keeps it to itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tailkeeper_tailscale::api::Service;

use crate::records::installation::OwnerId;

const ANNOTATION: &str = "tailscale.com/owner-references";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    #[serde(rename = "ownerRefs", default)]
    refs: Vec<Owner>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Owner {
    #[serde(rename = "operatorID", default)]
    operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<Exclusive>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// The ProxyGroup that shares its Tailscale Service with nobody.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exclusive {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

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

impl Owners {
    pub fn of(service: &Service) -> Result<Self, Refusal> {
        let text = service.annotations.get(ANNOTATION).filter(|text| !text.is_empty()).ok_or(Refusal::Unowned)?;
        let owners: Self = serde_json::from_str(text).map_err(|_| Refusal::Unreadable)?;
        if owners.refs.is_empty() { Err(Refusal::Unowned) } else { Ok(owners) }
    }

    pub fn store(&self, service: &mut Service) {
        service.annotations.insert(ANNOTATION.into(), serde_json::to_string(self).unwrap_or_default());
    }

    pub fn position(&self, id: &OwnerId) -> Option<usize> {
        self.refs.iter().position(|owner| id.known.contains(&owner.operator))
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty()
    }

    /// Within this cluster the registry has decided, so an entry of ours is taken over whichever object made it.
    pub fn with(mut self, id: &OwnerId, resource: Option<Exclusive>) -> Result<Self, Refusal> {
        let mut others = self.refs.iter().filter(|owner| !id.known.contains(&owner.operator));
        if resource.is_some() && others.clone().next().is_some() {
            return Err(Refusal::Shared);
        }
        if others.any(|owner| owner.resource.is_some()) {
            return Err(Refusal::Exclusive);
        }
        match self.position(id) {
            Some(ours) => self.refs[ours].resource = resource,
            None => self.refs.push(Owner { operator: id.as_str().into(), resource, unknown: Map::new() }),
        }
        Ok(self)
    }

    pub fn without(mut self, id: &OwnerId) -> Self {
        self.refs.retain(|owner| !id.known.contains(&owner.operator));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUP: &str = r#""resource":{"kind":"ProxyGroup","name":"pg","uid":"u"}"#;

    fn claim(annotation: &str, is_exclusive: bool) -> Result<String, Refusal> {
        let mut service =
            Service { annotations: [(ANNOTATION.into(), annotation.into())].into(), ..Service::default() };
        let group = Exclusive { kind: "ProxyGroup".into(), name: "pg".into(), uid: "u".into() };
        Owners::of(&service)?.with(&OwnerId::new("us"), is_exclusive.then_some(group))?.store(&mut service);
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
        let (shared, exclusive) = (refs(r#"{"operatorID":"us"}"#), refs(&format!(r#"{{"operatorID":"us",{GROUP}}}"#)));
        assert_eq!(claim(&shared, true).as_ref(), Ok(&exclusive));
        assert_eq!(claim(&exclusive.replace(r#""u""#, r#""restored""#), true).as_ref(), Ok(&exclusive));
        assert_eq!(claim(&exclusive, false), Ok(shared));
    }

    #[test]
    fn an_earlier_id_of_ours_is_no_second_owner_and_goes_with_us() {
        let mut us = OwnerId::new("us");
        us.known.insert("earlier".into());
        let owners = |entries| serde_json::from_str::<Owners>(&refs(entries)).unwrap();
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
