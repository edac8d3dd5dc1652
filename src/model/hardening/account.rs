//! The account of a workload that otherwise shares the chart's, which reaches every Secret beside it.

use serde_json::json;

use crate::model::workload::rbac::PROXIES_ACCOUNT;
use crate::model::*;

pub fn name(settings: &Settings, workload: &str) -> String {
    if settings.hardened { workload } else { PROXIES_ACCOUNT }.into()
}

/// The account and its rights. After a switch back they stay for as long as a Pod needs them.
///
/// Config Secrets are mounted, so the rights are to the state alone.
pub fn children(view: &View, parent: &Object, meta: &ChildMeta, workload: &Workload) -> Vec<Child> {
    let name = &workload.name;
    if !view.settings.hardened && !is_in_use(view, parent, name) {
        return Vec::new();
    }
    let ordinals = replica::active_ordinals(view, &parent.subject(), workload.replicas);
    let states = Vec::from_iter(ordinals.into_iter().map(|ordinal| replica_name(name, ordinal)));
    let rules = rbac::secrets_rule(&states, &["get", "patch", "update"]).into_iter().chain([rbac::events_rule()]);
    let pull_secrets = |shared: &Object| shared.json()["imagePullSecrets"].take();
    let pull_secrets = view.aspect(Kind::SERVICE_ACCOUNT, &view.local_name(PROXIES_ACCOUNT), pull_secrets);
    let mut account = meta.child(Kind::SERVICE_ACCOUNT, name);
    if let Some(names) = pull_secrets.filter(|names| !names.is_null()) {
        account = account.with(json!({ "imagePullSecrets": names }));
    }
    [account].into_iter().chain(rbac::grant(view, meta, name, name, rules.collect())).collect()
}

fn is_in_use(view: &View, parent: &Object, name: &str) -> bool {
    let has_pod = || view.members_of_kind::<Pod>(&Index::Pods(parent.subject())).any(|pod| pod.account() == name);
    let has_template = || {
        let workload = view.object(Kind::STATEFUL_SET, &view.local_name(name));
        workload.is_some_and(|it| it.json()["spec"]["template"]["spec"]["serviceAccountName"] == name)
    };
    // One that a newer official operator has made is not ours to narrow.
    let is_ours = |role: &Object| !unknown_children::is_official(role);
    view.object(Kind::ROLE, &view.local_name(name)).is_some_and(|role| is_ours(role)) && (has_pod() || has_template())
}
