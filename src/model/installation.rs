//! What the installation keeps for itself: the ID under which it owns things on a tailnet, and its sealing key.

use serde_json::json;

use crate::model::records::seal;
use crate::model::*;

const STORE: &str = "tailkeeper-owner";
const KEY: &str = "id";
/// On the official operator's state Secret while our proxy uses that, so that a new device there is no new owner.
pub const OWNER_ANNOTATION: &str = "tailkeeper.dev/owner-id";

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
    let node = |secret: &Object| match secret.meta.annotation(OWNER_ANNOTATION) {
        Some(id) => Some(id.to_owned()),
        None => Some(secret.body::<Secret>()?.state().device()?.to_string()),
    };
    let official = view.aspect(Kind::SECRET, &view.local_name(&view.settings.operator_secret), node).flatten();
    let stored = || view.local::<ConfigMap>(STORE)?.data.get(KEY).filter(|id| !id.is_empty()).cloned();
    OwnerId(official.or_else(stored).unwrap_or_else(|| derived(view)))
}

/// The same each time in one cluster and namespace, so that losing the ConfigMap loses nothing.
fn derived(view: &View) -> String {
    let cluster = view.aspect(Kind::SERVICE, &Name::new("default", "kubernetes"), |service| service.meta.uid.clone());
    format!("tk{}", &sha256_hex(format!("{}/{}", cluster.unwrap_or_default(), view.settings.namespace))[..16])
}

/// Whether the operator's namespace, as set, has any sign of tailkeeper or of the official operator.
pub fn is_here(view: &View) -> bool {
    view.object(Kind::SERVICE_ACCOUNT, &view.local_name(&view.settings.service_account)).is_some()
        || view.local::<ConfigMap>(STORE).is_some()
        || !view.members(&Index::OfficialOperator).is_empty()
        || view.everything().any(|object| object.owner().is_some())
}

pub const TASK: Task = Task { title: "the installation", category: "Installation", instances: Instances::One, plan };

fn plan(view: &View, _: &str) -> Option<Plan> {
    let meta = ChildMeta::labelled(labels::from([(labels::MANAGED, "true")]));
    let store = meta.child(Kind::CONFIG_MAP, STORE).with(json!({ "data": { KEY: owner_id(view).as_str() } }));
    let mut plan = Plan::default();
    for child in [meta.child(Kind::SECRET, seal::SECRET).files(seal::missing_key(view)), store] {
        plan.absorb(apply(view, &TASK.on(""), [child.adoptable()]).map_or_else(Plan::from, Plan::of));
    }
    Some(plan)
}
