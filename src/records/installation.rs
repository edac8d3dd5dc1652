//! The record of the ID under which this installation owns things on a tailnet.

use std::collections::BTreeSet;

use tailkeeper_api::installation::STORE;
use tailkeeper_engine::{Kind, Name, Object, sha256_hex};

use super::registration::Registration;
use crate::base::{ServiceName, TailnetName};
use crate::cache::{ConfigMap, Index, ObjectExt, Secret, View};

/// The ID's key in the installation's ConfigMap.
pub const KEY: &str = "id";
/// On the official operator's state Secret while our proxy uses that, so that a new device there is no new owner.
pub const OWNER_ANNOTATION: &str = "tailkeeper.dev/owner-id";

/// The ID that this installation lists itself under as an owner of a Tailscale Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerId {
    id: String,
    /// Every ID that this installation may be listed under, the present one included.
    pub known: BTreeSet<String>,
}

impl OwnerId {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), known: [id.to_owned()].into() }
    }

    pub fn as_str(&self) -> &str {
        &self.id
    }
}

/// This installation's ID: the stored one, else the official operator's, else one derived from the cluster.
///
/// Taking the official operator's ID keeps its Tailscale Services ours.
pub fn owner_id(view: &View) -> OwnerId {
    let official = official_operator_id(view);
    let stored = stored_id(view);
    let derived = derived_id(view);

    let id = stored.as_ref().or(official.as_ref()).unwrap_or(&derived);
    let mut owner = OwnerId::new(id);
    if let Some(official) = official {
        owner.known.insert(official);
    }
    owner.known.insert(derived);
    owner
}

/// The [`owner_id`], knowing also the IDs that this name was claimed under, as in the cluster that a backup is from.
pub fn owner_of(view: &View, name: &ServiceName, tailnet: &TailnetName) -> OwnerId {
    let mut owner = owner_id(view);
    if let Some(registration) = Registration::of(view, name, tailnet) {
        owner.known.extend(registration.owner_ids.iter().cloned());
    }
    owner
}

/// The ID of the official operator, if its state Secret is here. It goes by the ID of its own device.
fn official_operator_id(view: &View) -> Option<String> {
    let id_in_secret = |secret: &Object| {
        if let Some(id) = secret.meta.annotation(OWNER_ANNOTATION) {
            return Some(id.to_owned());
        }
        let secret = secret.body::<Secret>()?;
        Some(secret.state().device()?.to_string())
    };
    view.aspect(Kind::SECRET, &view.local_name(&view.settings.operator_secret), id_in_secret).flatten()
}

fn stored_id(view: &View) -> Option<String> {
    let config_map = view.local::<ConfigMap>(STORE)?;
    config_map.data.get(KEY).filter(|id| !id.is_empty()).cloned()
}

/// An ID that is always the same in one cluster and namespace, so that losing the ConfigMap loses nothing.
fn derived_id(view: &View) -> String {
    let uid_of = |kind, name: Name| view.aspect(kind, &name, |object| object.meta.uid.clone());
    let cluster_uid = uid_of(Kind::SERVICE, Name::new("default", "kubernetes"))
        .or_else(|| uid_of(Kind::SERVICE_ACCOUNT, view.local_name(&view.settings.service_account)))
        .unwrap_or_default();
    let digest = sha256_hex(format!("{cluster_uid}/{}", view.settings.namespace));
    format!("tk{}", &digest[..16])
}

/// Whether the proxies' namespace, as set, has any sign of tailkeeper or of the official operator.
pub fn is_installed(view: &View) -> bool {
    view.object(Kind::SERVICE_ACCOUNT, &view.local_name(&view.settings.service_account)).is_some()
        || view.local::<ConfigMap>(STORE).is_some()
        || !view.members(&Index::OfficialOperator).is_empty()
        || view.everything().any(|object| object.owner().is_some())
}

/// Whether a reconciler of ours has run here, and its records can be seen.
pub fn is_reconciled(view: &View) -> bool {
    view.aspect(Kind::CONFIG_MAP, &view.local_name(STORE), |_| ()).is_some()
}
