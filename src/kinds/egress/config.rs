//! The one writer of a group's entries. The entries also record the match ports, so no two Services get the same.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::proxy::egress::{Config, KEY};
use tailkeeper_tailscale::proxy::to_json;

use super::admitted::Admitted;
use super::entries::wanted_config;
use super::{CONFIG_SUFFIX, EgressIndex, config_name};
use crate::apply::{Instances, Plan, Step, Task};
use crate::cache::{Body, ConfigMap, Index, ObjectExt, View};
use crate::group::capacity::Refused;
use crate::group::rewrite_interval;

pub const TASK: Task = Task {
    title: "the egress config of ProxyGroup ",
    category: "Egress",
    instances: Instances::Named(group_name),
    skips_suspended: true,
    plan: |view, group| view.batched(|| plan(view, group)),
};

/// The name of the group, if the object is a group's egress ConfigMap.
fn group_name(object: &Object) -> Vec<&str> {
    if object.kind != Kind::CONFIG_MAP || object.parent(ProxyGroup::KIND).is_none() {
        return Vec::new();
    }
    match object.meta.name.strip_suffix(CONFIG_SUFFIX) {
        Some(group) => vec![group],
        None => Vec::new(),
    }
}

fn plan(view: &View, group: &str) -> Option<Plan> {
    let config_map = view.local::<ConfigMap>(&config_name(group))?;
    let owner = config_map.object.parent(ProxyGroup::KIND)?;
    if owner.name != group {
        return None;
    }

    let fronts = view.members(&EgressIndex::Fronts(group.into()));
    let members = admitted_members(view, group);
    let stored = config_map.egress();
    let (wanted, refused) = wanted_config(view.settings, stored.unwrap_or(&Config::default()), &members, fronts);

    // A group that no Service has used yet needs no file.
    let is_unused = wanted.0.is_empty() && fronts.is_empty() && config_map.binary_data.get(KEY).is_none();
    let is_up_to_date = is_unused || stored == Some(&wanted);
    if is_up_to_date && Refused::of(&config_map.object) == refused {
        return Some(Plan::default());
    }

    let mut patch = refused.patch();
    patch["binaryData"] = json!({ KEY: BASE64_STANDARD.encode(to_json(&wanted)) });
    let mut plan = Plan::of([Step::edit(&config_map.object, patch)]);
    plan.min_interval = Some(rewrite_interval(wanted.0.len()));
    Some(plan)
}

/// The group's Services whose entries follow their specs, oldest first.
fn admitted_members(view: &View, group: &str) -> Vec<Arc<Admitted>> {
    let services = view.members(&Index::GroupMembers(group.into())).iter().filter(|it| it.kind == Kind::SERVICE);
    let mut members: Vec<_> = services.filter_map(|service| Admitted::of(view, service.name())).collect();
    members.sort_by(|a, b| a.service.meta().seniority().cmp(&b.service.meta().seniority()));
    members
}
