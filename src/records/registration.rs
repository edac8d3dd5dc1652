//! The record, in the proxies' namespace, of who has a Tailscale Service.
//!
//! It outlasts the holder's annotation and finalizer, the seal and the owner ID, and a holder that asked to retain it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_engine::{Check, Kind, Name, Object};
use tailkeeper_rules::tenancy::Usage;

use super::names::NameEntry;
use super::record::Record;
use super::selection::Selection;
use crate::base::{ServiceName, TailnetName, labels};
use crate::cache::{Index, View};

pub const TYPE: &str = "name";
pub const KEY: &str = "name.json";

/// Which object holds one Tailscale Service. Each registration is a ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    #[serde(flatten)]
    pub entry: NameEntry,
    pub holder: Holder,
    /// The IDs that the Tailscale Service may list for this installation.
    #[serde(rename = "ownerIDs")]
    pub owner_ids: BTreeSet<String>,
    /// Whether the name is kept when its holder is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
    /// The tags that the holder asked for when its name was taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_tags: Option<Vec<String>>,
    /// What the holder asked for when the name was last applied, and any other tag that the Tailscale Service may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Why the holder was ours then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// For a Gateway, the namespaces whose routes TenantPolicies have let it serve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route_namespaces: Option<BTreeSet<String>>,
    /// `None` until the tailnet has granted the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
}

/// A Tailscale Service as it was last read, for those who cannot ask its tailnet or must not wait for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub addresses: Vec<IpAddr>,
    /// The ports that it declares, in the Tailscale API's words.
    pub ports: Vec<String>,
    /// Whether another cluster is among its owners.
    #[serde(rename = "shared", skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

/// The object that holds a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// `None` once it has left the name to be retained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

impl From<&Object> for Holder {
    fn from(object: &Object) -> Self {
        Self {
            kind: object.kind.name.into(),
            namespace: object.meta.namespace.to_string(),
            name: object.meta.name.to_string(),
            uid: Some(object.meta.uid.clone()),
        }
    }
}

/// A registration, and the ConfigMap that it is in.
#[derive(derive_more::Deref)]
pub struct Registered<'a> {
    #[deref]
    record: Arc<Registration>,
    pub config_map: &'a Arc<Object>,
}

impl Record for Registration {
    const KEY: &str = KEY;
}

impl Registration {
    /// The registration in this ConfigMap, if it is labelled as one.
    pub fn read(config_map: &Object) -> Option<Arc<Self>> {
        if config_map.meta.label(labels::RECORD) != Some(TYPE) {
            return None;
        }
        Self::in_file(config_map)
    }

    /// What is served under the name. A holder whose edit is refused may ask for another name or group.
    pub fn served(&self) -> Usage {
        Usage {
            group: Some(self.entry.group.clone()),
            hostname: Some(self.entry.name.as_str().into()),
            ..self.usage.clone().unwrap_or_default()
        }
    }

    /// Whether the holder is this object, or was before a restore from backup gave that another UID.
    pub fn is_for(&self, object: &Object) -> bool {
        let Holder { kind, namespace, name, uid } = &self.holder;
        uid.is_some() && kind == object.kind.name && *namespace == object.meta.namespace && *name == object.meta.name
    }

    /// The indexes that the registration's ConfigMap belongs in.
    pub fn indexes(&self) -> impl Iterator<Item = Index> {
        let mut indexes = Vec::new();
        if let Some(uid) = &self.holder.uid {
            indexes.push(Index::RegisteredBy(uid.clone()));
        }
        indexes.push(Index::Registrations(self.entry.name.clone()));
        indexes.into_iter()
    }

    /// The registrations in an index.
    pub fn in_index<'a>(view: &View<'a>, index: &Index) -> impl Iterator<Item = Registered<'a>> + use<'a> {
        view.members(index).iter().filter_map(|config_map| {
            let record = Self::read(config_map)?;
            Some(Registered { record, config_map })
        })
    }

    /// The registration of this name on this tailnet.
    pub fn of<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> Option<Registered<'a>> {
        Self::in_index(view, &Index::Registrations(name.clone()))
            .find(|registered| registered.entry.tailnet == *tailnet)
    }

    pub fn config_map_name(name: &ServiceName, tailnet: &TailnetName) -> String {
        labels::record_name(TYPE, name.as_str(), json!([name, tailnet]).to_string())
    }

    /// The kind and name of the holder, whether or not it exists. `None` if we do not know that kind.
    pub fn holder_ref(&self, view: &View) -> Option<(Kind, Name)> {
        let kind = view.kinds.iter().copied().find(|kind| kind.name == self.holder.kind)?;
        Some((kind, Name::new(&self.holder.namespace, &self.holder.name)))
    }

    /// The holder, if it still exists. A new object of the same name does not count.
    pub fn live_holder<'a>(&self, view: &View<'a>) -> Option<&'a Arc<Object>> {
        let (kind, name) = self.holder_ref(view)?;
        view.object(kind, &name).filter(|object| self.holder.uid.as_ref() == Some(&object.meta.uid))
    }

    /// Checks that nobody has registered the name, or changed its registration, since the cache saw it.
    pub fn unchanged(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Check {
        match Self::of(view, name, tailnet) {
            Some(registered) => Check::unchanged(registered.config_map),
            None => Check::absent(Kind::CONFIG_MAP, view.local_name(&Self::config_map_name(name, tailnet))),
        }
    }
}
