//! The ServiceAccount of a standalone proxy or a PeerRelay, which reaches only that workload's state.

use k8s_openapi::api::core::v1::LocalObjectReference;
use serde_json::json;
use tailkeeper_engine::{Child, ChildMeta, Kind, Object};

use super::Workload;
use super::rbac::{self, SHARED_ACCOUNT};
use crate::base::{Subject, ordinal, replica_name};
use crate::cache::{Index, ObjectExt, View};

/// The account and its rights. Config Secrets are mounted, so the rights are to the state alone.
pub fn children(view: &View, parent: &Object, meta: &ChildMeta, workload: &Workload) -> Vec<Child> {
    let name = &workload.name;
    let ordinals = active_ordinals(view, &parent.subject(), workload.replicas);
    let states = Vec::from_iter(ordinals.into_iter().map(|ordinal| replica_name(name, ordinal)));
    let [role, binding] = rbac::grant(view, meta, name, name, rbac::state_rules(&states));

    let mut account = meta.child(Kind::SERVICE_ACCOUNT, name);
    // OpenShift adds a pull secret to each account, so none is ever taken off.
    let mut names = pull_secrets(view, name);
    for shared in pull_secrets(view, SHARED_ACCOUNT) {
        if !names.contains(&shared) {
            names.push(shared);
        }
    }
    if !names.is_empty() {
        account = account
            .with(json!({ "imagePullSecrets": Vec::from_iter(names.into_iter().map(|name| json!({ "name": name }))) }));
    }
    vec![account, role, binding]
}

fn pull_secrets(view: &View, account: &str) -> Vec<String> {
    let names = |account: &Object| {
        let references: Vec<LocalObjectReference> = account.field(&["imagePullSecrets"]);
        Vec::from_iter(references.into_iter().map(|reference| reference.name))
    };
    view.aspect(Kind::SERVICE_ACCOUNT, &view.local_name(account), names).unwrap_or_default()
}

/// The ordinals that need access to their Secrets: those wanted, and those whose Pods are still shutting down.
pub fn active_ordinals(view: &View, parent: &Subject, replicas: u32) -> Vec<u32> {
    let pods = view.members(&Index::Pods(parent.clone())).iter();
    let leaving = pods.filter_map(|pod| ordinal(&pod.meta.name)).filter(|ordinal| *ordinal >= replicas);
    (0..replicas).chain(leaving.collect::<std::collections::BTreeSet<_>>()).collect()
}
