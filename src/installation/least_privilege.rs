//! Narrows the rights on Secrets that the official operator, or an earlier release, gave the proxies.
//!
//! It goes by the StatefulSets and Pods, since a parent that is refused, suspended or gone gets no plan. Only RBAC changes,
//! so no Pod restarts.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Child, Kind, MANAGER, Object};

use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::{Problem, count, labels, replica_name};
use crate::cache::{Body, Index, ObjectExt, Pod, Role, StatefulSet, View};
use crate::workload::pod;
use crate::workload::rbac::{self, SHARED_ACCOUNT};

pub const TASK: Task = Task {
    title: "the proxies' rights",
    category: "Hardening",
    instances: Instances::One,
    skips_suspended: false,
    plan,
};

/// The Role and RoleBinding that name the state Secrets of the proxies on the shared account.
const INHERITED: &str = "tailkeeper-inherited-proxies";
/// On the webhook's CA, while it waits to be replaced.
const EXPOSED: &str = "tailkeeper.dev/exposed";

/// The index of a Role that must be narrowed, or of a workload that runs as the shared account.
pub fn index(object: &Object) -> Option<Index> {
    if object.kind == Kind::ROLE {
        let is_shared = object.meta.name == SHARED_ACCOUNT;
        if !is_shared && object.parent(ProxyGroup::KIND).is_none() {
            return None;
        }
        // The chart names the states in the shared Role, but only until we do.
        let role = object.body::<Role>()?;
        let must_narrow = role.reaches_every_secret || (is_shared && role.reaches_a_secret);
        return must_narrow.then_some(Index::RolesToNarrow);
    }
    let is_on_shared_account = object.body::<Pod>().is_some_and(|pod| pod.account() == SHARED_ACCOUNT)
        || object.body::<StatefulSet>().is_some_and(|set| set.spec.template.account == SHARED_ACCOUNT);
    (is_on_shared_account && object.owner().is_some()).then_some(Index::OnSharedAccount)
}

/// A Role through which proxies can read every Secret beside them.
pub fn broad_role<'a>(view: &View<'a>) -> Option<&'a Arc<Object>> {
    let is_broad = |role: &&Arc<Object>| role.body::<Role>().is_some_and(|role| role.reaches_every_secret);
    view.members(&Index::RolesToNarrow).iter().find(is_broad)
}

fn plan(view: &View, _: &str) -> Option<Plan> {
    let roles = view.members(&Index::RolesToNarrow);
    let mut plan = Plan::of(replace_ca(view));
    // The grant comes first, as a proxy exits when it cannot write its state.
    let mut shared = match grant_to_inherited(view) {
        Ok(steps) => steps,
        Err(problem) => return Some(problem.into()),
    };
    for role in roles {
        let narrow = Step::edit(role, json!({ "rules": narrowed(view, role) }));
        if role.meta.name == SHARED_ACCOUNT {
            shared.push(narrow);
        } else {
            plan.add([narrow]);
        }
    }
    if roles.is_empty() {
        shared.extend(disown_shared_role(view));
    }
    plan.add(shared);
    Some(plan)
}

/// The shared Role is the installer's. While we count as a manager of its rules, a `helm rollback` fails with a conflict.
fn disown_shared_role(view: &View) -> Option<Step> {
    let role = view.object(Kind::ROLE, &view.local_name(SHARED_ACCOUNT))?;
    let managers: Vec<Value> = role.field(&["metadata", "managedFields"]);
    let others = Vec::from_iter(managers.iter().filter(|entry| entry["manager"] != MANAGER));
    // The API server ignores an empty list.
    if others.len() == managers.len() || others.is_empty() {
        return None;
    }
    Some(Step::edit(role, json!({ "metadata": { "managedFields": others } })))
}

/// Lets the shared account reach the states of the proxies that still run as it, and no other Secret.
pub fn grant_to_inherited(view: &View) -> Result<Vec<Step>, Problem> {
    let mut states = BTreeSet::new();
    for user in view.batched(|| view.members(&Index::OnSharedAccount)) {
        match user.body::<StatefulSet>() {
            Some(set) => {
                let replicas = set.spec.replicas.min(count(tailkeeper_rules::MAX_REPLICAS));
                states.extend((0..replicas).map(|ordinal| replica_name(&user.meta.name, ordinal)));
            }
            None => {
                states.insert(user.meta.name.to_string());
            }
        }
    }
    if states.is_empty() {
        let unused = [Kind::ROLE_BINDING, Kind::ROLE].map(|kind| view.object(kind, &view.local_name(INHERITED)));
        return Ok(unused.into_iter().flatten().cloned().map(Step::Delete).collect());
    }
    let rules = rbac::state_rules(&Vec::from_iter(states));
    let grant = rbac::grant(view, &labels::managed(), INHERITED, SHARED_ACCOUNT, rules);
    apply(view, &TASK.on(""), grant.map(Child::adoptable))
}

/// The Role's rules without its rights to Secrets, except those that a group has by name.
fn narrowed(view: &View, role: &Object) -> Vec<PolicyRule> {
    let is_shared = role.meta.name == SHARED_ACCOUNT;
    let mut rules = Vec::new();
    let mut named = Vec::new();
    for mut rule in role.field::<Vec<PolicyRule>>(&["rules"]) {
        let names = rule.resource_names.clone().unwrap_or_default();
        if !Role::is_about_secrets(&rule) {
            rules.push(rule);
        } else if !is_shared && !names.is_empty() {
            named.extend(names);
            rules.push(rule);
        } else {
            // Somebody may have added other resources to the rule.
            let resources = rule.resources.get_or_insert_default();
            resources.retain(|resource| !Role::SECRETS.contains(&resource.as_str()));
            if !resources.is_empty() {
                rules.push(rule);
            }
        }
    }
    if watches_its_config(view, &role.meta.name) {
        rules.extend(rbac::config_watch_rule(&named));
    }
    rules
}

fn watches_its_config(view: &View, workload: &str) -> bool {
    let is_api_server_proxy =
        |set: &Object| pod::main_variable(&set.field(&["spec", "template"]), "TS_K8S_PROXY_CONFIG").is_some();
    view.aspect(Kind::STATEFUL_SET, &view.local_name(workload), is_api_server_proxy) == Some(true)
}

/// Proxies could read the key of the webhook's CA. Once they cannot, its Secret is deleted, which makes a new CA.
pub fn replace_ca(view: &View) -> Option<Step> {
    let may_be_readable = !view.members(&Index::RolesToNarrow).is_empty();
    let name = tailkeeper_certs::Settings::new(&view.settings.namespace).secret;
    let secret = view.object(Kind::SECRET, &view.local_name(&name))?;
    let is_marked = secret.meta.annotation(EXPOSED).is_some();
    if may_be_readable && !is_marked {
        return Some(Step::Annotate(secret.clone(), json!({ EXPOSED: "true" })));
    }
    if is_marked && !may_be_readable {
        return Some(Step::Delete(secret.clone()));
    }
    None
}
