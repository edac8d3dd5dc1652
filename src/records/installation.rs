//! The record of the ID under which this installation owns things on a tailnet.

use std::collections::BTreeSet;

use tailkeeper_api::installation::STORE;
use tailkeeper_engine::{Kind, Name, Object, sha256_hex};

use super::registration::Registration;
use crate::base::{ServiceName, TailnetName};
use crate::cache::{ConfigMap, Index, ObjectExt, Secret, View};

pub const KEY: &str = "id";
/// On the official operator's state Secret while our proxy uses that, so that a new device there is no new owner.
pub const OWNER_ANNOTATION: &str = "tailkeeper.dev/owner-id";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerId {
    id: String,
    /// All that this installation may be listed under, that one included.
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

/// The stored ID. At first that is the official operator's if its state is here, so that its Tailscale Services stay ours.
pub fn owner_id(view: &View) -> OwnerId {
    let node = |secret: &Object| match secret.meta.annotation(OWNER_ANNOTATION) {
        Some(id) => Some(id.to_owned()),
        None => Some(secret.body::<Secret>()?.state().device()?.to_string()),
    };
    let official = view.aspect(Kind::SECRET, &view.local_name(&view.settings.operator_secret), node).flatten();
    let stored = view.local::<ConfigMap>(STORE).and_then(|it| it.data.get(KEY).filter(|id| !id.is_empty()).cloned());
    let derived = derived(view);
    let mut owner = OwnerId::new(stored.as_ref().or(official.as_ref()).unwrap_or(&derived));
    owner.known.extend(official.into_iter().chain([derived]));
    owner
}

/// The same, with the IDs that a name has been claimed under, as in the cluster that a backup is from.
pub fn owner_of(view: &View, name: &ServiceName, tailnet: &TailnetName) -> OwnerId {
    let mut owner = owner_id(view);
    owner.known.extend(Registration::of(view, name, tailnet).iter().flat_map(|it| it.owner_ids.iter().cloned()));
    owner
}

/// The same each time in one cluster and namespace, so that losing the ConfigMap loses nothing.
fn derived(view: &View) -> String {
    let uid = |kind, name: Name| view.aspect(kind, &name, |object| object.meta.uid.clone());
    let account = || uid(Kind::SERVICE_ACCOUNT, view.local_name(&view.settings.service_account));
    let cluster = uid(Kind::SERVICE, Name::new("default", "kubernetes")).or_else(account);
    format!("tk{}", &sha256_hex(format!("{}/{}", cluster.unwrap_or_default(), view.settings.namespace))[..16])
}

/// Whether the proxies' namespace, as set, has any sign of tailkeeper or of the official operator.
pub fn is_here(view: &View) -> bool {
    view.object(Kind::SERVICE_ACCOUNT, &view.local_name(&view.settings.service_account)).is_some()
        || view.local::<ConfigMap>(STORE).is_some()
        || !view.members(&Index::OfficialOperator).is_empty()
        || view.everything().any(|object| object.owner().is_some())
}

/// Whether a reconciler of ours has run here, and its records can be seen.
pub fn is_reconciled(view: &View) -> bool {
    view.aspect(Kind::CONFIG_MAP, &view.local_name(STORE), |_| ()).is_some()
}
