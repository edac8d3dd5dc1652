//! Which DNSConfig the nameserver follows.

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::DnsConfig;
use tailkeeper_engine::Object;

use super::nameserver;
use crate::apply::{Plan, Step};
use crate::base::labels::PARENT_NAME;
use crate::base::{Problem, problem};
use crate::cache::{Body, Index, ObjectExt, View};
use crate::converge;
use crate::policy::admit;

/// The DNSConfig that the nameserver follows: the oldest that is not being deleted.
pub fn incumbent<'a>(view: &View<'a>) -> Option<&'a Object> {
    let alive = view.objects(DnsConfig::KIND).filter(|config| !config.meta.is_deleting());
    alive.min_by_key(|config| config.meta.seniority()).map(AsRef::as_ref)
}

/// Fails with the first thing that keeps the DNSConfig from being served.
pub fn resolve(view: &View, config: &Object) -> Result<(), Problem> {
    if let Some(oldest) = incumbent(view).filter(|oldest| oldest.meta.name != config.meta.name) {
        return Err(problem!(
            Superseded,
            "a cluster has one nameserver, and it follows the oldest DNSConfig, {:?}; delete that one or this one",
            oldest.meta.name
        ));
    }
    admit(view, config)
}

/// The children pass from one DNSConfig to the next, as the Service's IP is written into the cluster's DNS by hand.
pub fn plan(view: &View, config: &Arc<Object>) -> Plan {
    match incumbent(view) {
        Some(heir) if heir.name() == config.name() => {
            let steps = inherit(view, heir);
            if !steps.is_empty() {
                return Plan::of(steps);
            }
        }
        Some(_) => {
            let children = view.members(&Index::Children(config.subject()));
            let is_inherited = |child: &Object| nameserver::CHILDREN.contains(&(child.kind, &child.meta.name));
            if children.iter().any(|child| is_inherited(child)) {
                return Plan::default();
            }
        }
        None => {}
    }
    converge::plan::<DnsConfig>(view, config)
}

fn inherit(view: &View, heir: &Object) -> Vec<Step> {
    let children = nameserver::CHILDREN.iter().filter_map(|(kind, name)| view.object(*kind, &view.local_name(name)));
    let patch = json!({ "metadata": {
        "labels": { PARENT_NAME: heir.meta.name },
        "ownerReferences": [heir.as_owner()],
    } });
    let others = children.filter(|child| child.parent(DnsConfig::KIND).is_some_and(|owner| *owner != heir.name()));
    others.map(|child| Step::edit(child, patch.clone())).collect()
}
