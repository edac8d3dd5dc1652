//! The tasks that look after the installation itself: its owner ID, its sealing key, and the proxies' rights.

pub mod least_privilege;

use serde_json::json;
use tailkeeper_api::installation::{OWN_NAMESPACE, STORE};
use tailkeeper_engine::Kind;

use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::{Subject, labels};
use crate::cache::{View, own_namespace};
use crate::records::installation::{KEY, owner_id};
use crate::records::seal;

pub const TASK: Task = Task {
    title: Subject::INSTALLATION,
    category: "Installation",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};

fn plan(view: &View, _: &str) -> Option<Plan> {
    let meta = labels::managed();
    let own_namespace = view.settings.has_own_namespace().then_some(&view.settings.own_namespace);
    let data = json!({ KEY: owner_id(view).as_str(), OWN_NAMESPACE: own_namespace });
    let store = meta.child(Kind::CONFIG_MAP, STORE).with(json!({ "data": data }));
    let seal_key =
        meta.child(own_namespace::kind(view.settings, Kind::SECRET), seal::SECRET).files(seal::missing_key(view));

    let mut plan = Plan::default();
    for child in [seal_key, store] {
        match apply(view, &TASK.on(""), [child.adoptable()]) {
            Ok(steps) => plan.add(steps),
            Err(problem) => plan.absorb(problem.into()),
        }
    }
    for deletion in leftover_keys(view) {
        plan.add([deletion]);
    }
    Some(plan)
}

/// Deletes the keys that the operator has left in the proxies' namespace.
fn leftover_keys(view: &View) -> Vec<Step> {
    if !view.settings.has_own_namespace() {
        return Vec::new();
    }
    let webhook_ca = tailkeeper_certs::Settings::new(&view.settings.own_namespace).secret;
    let mut deletions = Vec::new();
    for name in [seal::SECRET, &webhook_ca] {
        if let Some(secret) = view.object(Kind::SECRET, &view.local_name(name))
            && !secret.meta.is_deleting()
        {
            deletions.push(Step::Delete(secret.clone()));
        }
    }
    deletions
}
