//! The ServiceAccount of a standalone proxy or a PeerRelay, which reaches only that workload's state.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::LocalObjectReference;
use serde_json::{Value, json};
use tailkeeper_engine::{Child, ChildMeta, Kind, Object};

use super::Workload;
use super::rbac::{self, SHARED_ACCOUNT};
use crate::base::{Subject, ordinal, replica_name};
use crate::cache::{Index, ObjectExt, View};

/// The ServiceAccount, its Role and its RoleBinding. Config Secrets are mounted, so the Role covers only the state.
pub fn children(view: &View, parent: &Object, meta: &ChildMeta, workload: &Workload) -> Vec<Child> {
    let name = &workload.name;
    let ordinals = active_ordinals(view, &parent.subject(), workload.replicas);
    let state_secrets: Vec<String> = ordinals.into_iter().map(|ordinal| replica_name(name, ordinal)).collect();
    let [role, binding] = rbac::grant(view, meta, name, name, rbac::state_rules(&state_secrets));
    vec![service_account(view, meta, name), role, binding]
}

/// A ServiceAccount with the pull secrets of the chart's shared one.
fn service_account(view: &View, meta: &ChildMeta, name: &str) -> Child {
    // OpenShift adds a pull secret to each account, so none is ever removed.
    let mut secrets = pull_secrets(view, name);
    for shared in pull_secrets(view, SHARED_ACCOUNT) {
        if !secrets.contains(&shared) {
            secrets.push(shared);
        }
    }

    let account = meta.child(Kind::SERVICE_ACCOUNT, name);
    if secrets.is_empty() {
        return account;
    }
    let references: Vec<Value> = secrets.into_iter().map(|secret| json!({ "name": secret })).collect();
    account.with(json!({ "imagePullSecrets": references }))
}

fn pull_secrets(view: &View, account: &str) -> Vec<String> {
    let names = |account: &Object| -> Vec<String> {
        let references: Vec<LocalObjectReference> = account.field(&["imagePullSecrets"]);
        references.into_iter().map(|reference| reference.name).collect()
    };
    view.aspect(Kind::SERVICE_ACCOUNT, &view.local_name(account), names).unwrap_or_default()
}

/// The ordinals that need access to their Secrets: those wanted, and those whose Pods are still shutting down.
pub fn active_ordinals(view: &View, parent: &Subject, replicas: u32) -> Vec<u32> {
    let pods = view.members(&Index::Pods(parent.clone()));
    let existing = pods.iter().filter_map(|pod| ordinal(&pod.meta.name));
    let surplus: BTreeSet<u32> = existing.filter(|ordinal| *ordinal >= replicas).collect();
    (0..replicas).chain(surplus).collect()
}
