//! What the installation keeps for itself: the ID under which it owns things on a tailnet, and its sealing key.

use serde_json::json;

use super::{Family, Plan, Step};
use crate::cache::{ConfigMap, Secret, View};
use crate::cluster::{Kind, Name};
use crate::labels::{self, sha256_hex};
use crate::seal;
use crate::work::Subject;

const STORE: &str = "tailkeeper-owner";
const KEY: &str = "id";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerId(String);

impl OwnerId {
    #[cfg(test)]
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The official operator's ID if its state is here, so that its Tailscale Services stay ours. Else our own.
pub fn owner_id(view: &View) -> OwnerId {
    let node = |secret: &crate::cache::Object| Some(secret.body::<Secret>()?.state().device()?.to_string());
    let official = view.aspect(Kind::Secret, &view.local_name(&view.settings.operator_secret), node).flatten();
    let stored = || view.local::<ConfigMap>(STORE)?.data.get(KEY).filter(|id| !id.is_empty()).cloned();
    OwnerId(official.or_else(stored).unwrap_or_else(|| derived(view)))
}

/// The same each time in one cluster and namespace, so that losing the ConfigMap loses nothing.
fn derived(view: &View) -> String {
    let cluster = view.aspect(Kind::Service, &Name::new("default", "kubernetes"), |service| service.meta.uid.clone());
    format!("tk{}", &sha256_hex(format!("{}/{}", cluster.unwrap_or_default(), view.settings.namespace))[..16])
}

pub fn plan(view: &View) -> Plan {
    let store = Family::labelled(labels::from([(labels::MANAGED, "true")])).child(Kind::ConfigMap, STORE);
    let store = store.with(json!({ "data": { KEY: owner_id(view).as_str() } })).adoptable();
    let mut plan = Plan::default();
    for child in [seal::key_secret(view), store] {
        plan.absorb(Step::apply(view, &Subject::Installation, child).map_or_else(Plan::from, Plan::of));
    }
    plan
}
