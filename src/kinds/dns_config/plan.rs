//! Hands the nameserver from one DNSConfig to the next.
//!
//! Its children are adopted and not recreated, as the Service's IP is written into the cluster's DNS by hand.

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::DnsConfig;
use tailkeeper_engine::Object;

use super::active::active_config;
use super::nameserver;
use crate::apply::{Plan, Step};
use crate::base::labels::PARENT_NAME;
use crate::cache::{Body, Index, ObjectExt, View};
use crate::converge;

/// Completes any handover of the nameserver, and then reconciles the DNSConfig like any other parent.
pub fn plan(view: &View, config: &Arc<Object>) -> Plan {
    if let Some(active) = active_config(view) {
        if active.name() == config.name() {
            let adoptions = adopt_children(view, active);
            if !adoptions.is_empty() {
                return Plan::of(adoptions);
            }
        } else if owns_nameserver_child(view, config) {
            // Nothing is pruned before the active DNSConfig has adopted it.
            return Plan::default();
        }
    }
    converge::plan::<DnsConfig>(view, config)
}

fn owns_nameserver_child(view: &View, config: &Object) -> bool {
    let children = view.members(&Index::Children(config.subject()));
    children.iter().any(|child| nameserver::CHILDREN.contains(&(child.kind, &child.meta.name)))
}

/// The edits that give the active DNSConfig those of the nameserver's children that another one owns.
fn adopt_children(view: &View, active: &Object) -> Vec<Step> {
    let patch = json!({ "metadata": {
        "labels": { PARENT_NAME: active.meta.name },
        "ownerReferences": [active.as_owner()],
    } });

    let mut steps = Vec::new();
    for (kind, name) in nameserver::CHILDREN {
        let Some(child) = view.object(kind, &view.local_name(name)) else { continue };
        let Some(owner) = child.parent(DnsConfig::KIND) else { continue };
        if *owner != active.name() {
            steps.push(Step::edit(child, patch.clone()));
        }
    }
    steps
}
