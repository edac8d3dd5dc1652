//! The one writer of a group's entries. The entries are also the record of match ports, so no two Services get the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tailkeeper_api::{ProxyGroup, Service};
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::egress::{Config, KEY};
use tailkeeper_tailscale::proxy::to_json;

use super::entries::entries;
use super::member::Member;
use super::{CONFIG_SUFFIX, EgressIndex, config_name};
use crate::apply::{Instances, Plan, Step, Task};
use crate::cache::{Body, ConfigMap, Index, ObjectExt, View};
use crate::group::capacity::Refused;
use crate::group::rewrite_interval;
use crate::policy::lifecycle;

pub const TASK: Task = Task {
    title: "the egress config of ProxyGroup ",
    category: "Egress",
    instances: Instances::Named(|map| {
        let is_groups = map.kind == Kind::CONFIG_MAP && map.parent(ProxyGroup::KIND).is_some();
        Vec::from_iter(map.meta.name.strip_suffix(CONFIG_SUFFIX).filter(|_| is_groups))
    }),
    skips_suspended: true,
    plan,
};

fn plan(view: &View, group: &str) -> Option<Plan> {
    view.batched(|| {
        let map = view.local::<ConfigMap>(&config_name(group))?;
        map.object.parent(ProxyGroup::KIND).filter(|owner| owner.name == group)?;
        let fronts = view.members(&EgressIndex::Fronts(group.into()));
        let services = view.members_of_kind::<Service>(&Index::GroupMembers(group.into()));
        let members = services.filter(|it| !it.meta().is_deleting()).filter_map(|service| Member::of(view, &service));
        let mut members =
            Vec::from_iter(members.filter(|it| !lifecycle::is_suspended(&it.service.object) && it.admit(view).is_ok()));
        members.sort_by(|a, b| a.service.meta().seniority().cmp(&b.service.meta().seniority()));

        let (wanted, refused) = entries(view.settings, map.egress().unwrap_or(&Config::default()), &members, fronts);
        let is_unused = wanted.0.is_empty() && fronts.is_empty() && map.binary_data.get(KEY).is_none();
        if (is_unused || map.egress() == Some(&wanted)) && Refused::of(&map.object) == refused {
            return Some(Plan::default());
        }
        let mut plan = Plan { min_interval: Some(rewrite_interval(wanted.0.len())), ..Plan::default() };
        let mut patch = refused.patch();
        patch["binaryData"] = json!({ KEY: BASE64_STANDARD.encode(to_json(&wanted)) });
        plan.add([Step::edit(&map.object, patch)]);
        Some(plan)
    })
}
