//! The desired state of a ProxyGroup: its children and its replicas.

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, Kind, Object};
use tailkeeper_tailscale::proxy::config_secret_name;

use super::resolved::{Group, child_meta};
use super::{METRICS_TYPE, acme, replica, template};
use crate::apply::{Plan, Step};
use crate::base::labels::FINALIZER;
use crate::base::{Problem, replica_name, warning};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::unknown_children::Endings;
use crate::converge::{DesiredState, Parent};
use crate::group::shared_config_name;
use crate::kinds::egress::network_policy;
use crate::replica::DesiredReplicas;
use crate::tailscale_service;
use crate::tailscale_service::group_config::GroupConfig;
use crate::workload::account::active_ordinals;
use crate::workload::{MetricsTarget, disruption_budget, metrics_children, rbac};

/// How often, for each replica, a stopping egress proxy pings the health endpoint to see that traffic has left it.
const HEALTH_PINGS_PER_REPLICA: u64 = 3;

impl Parent for ProxyGroup {
    const CHILD_ENDINGS: Endings = &[(Kind::CONFIG_MAP, &["-egress-config", "-ingress-config"])];

    fn desired_state(view: &View, resource: &Cached<Self>) -> Result<DesiredState, Problem> {
        let group = Group::resolve(view, resource)?;
        let mut extra = Plan::default();
        let config = GroupConfig::of(view, resource, &mut extra);
        let children = children(view, &group, &config);

        // If the name cannot be had, the group is provisioned without it, and its status says why.
        if group.type_() == ProxyGroupType::KubeApiServer
            && let Ok(Some(record_name)) = tailscale_service::record_name(view, &resource.object)
        {
            extra.add([record_name]);
        }
        add_acme_warnings(view, &group, &mut extra);

        let template_inputs = template::inputs(view, &group);
        let replicas = (0..group.replicas()).map(|ordinal| replica::desired(view.settings, &group, &config, ordinal));
        let replicas = DesiredReplicas {
            tags: view.settings.tags_or_default(&resource.spec.tags),
            replicas: replicas.collect(),
            access: group.access,
        };
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: Some(replicas), extra })
    }

    fn urgent_edits(view: &View, group: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = Plan::default();
        if !is_blocked || group.meta().is_deleting() {
            return plan;
        }

        let config = GroupConfig::of(view, group, &mut plan);
        plan.add(config.edits(view, group));
        plan.add(isolate_running_pods(view, group));
        plan
    }

    fn still_needs(view: &View, group: &Object, finalizer: &str) -> bool {
        tailscale_service::finalizer_guards_name(view, group, finalizer)
    }
}

/// Keeps up the NetworkPolicy of a blocked or held egress group, whose Pods go on forwarding.
pub fn isolate_running_pods(view: &View, group: &Cached<ProxyGroup>) -> Vec<Step> {
    if group.spec.type_ != ProxyGroupType::Egress {
        return Vec::new();
    }
    let children = view.members(&Index::Children(group.object.subject()));
    if !children.iter().any(|child| child.kind == Kind::STATEFUL_SET) {
        return Vec::new();
    }
    let policy = network_policy::of_group(view, group, &child_meta(group));
    network_policy::keep_current(view, &group.object, policy)
}

/// Every child but the replicas' Secrets, in the order in which they are applied.
fn children(view: &View, group: &Group, config: &GroupConfig) -> Vec<Child> {
    let child_meta = &group.child_meta;
    let mut children = Vec::new();
    // First, so that no other write that fails keeps a route open.
    if let Some(policy) = network_policy::of_group(view, &group.resource, child_meta) {
        children.push(policy);
    }
    if let Some(endpoints) = &group.static_endpoints {
        children.extend(endpoints.services(child_meta));
    }
    children.extend(permissions(view, group));
    if let Some(config_map) = shared_config_map(group, config) {
        children.push(config_map);
    }
    if group.shares_acme_account() {
        children.push(acme::secret(view));
    }

    let workload = template::workload(view, group);
    children.push(workload.stateful_set(child_meta));
    if let Some(budget) = disruption_budget(view, &group.resource.object, child_meta, &workload) {
        children.push(budget);
    }

    let metrics_target = MetricsTarget {
        parent: &group.resource.object,
        proxy_type: METRICS_TYPE,
        workload: group.name(),
        pod_labels: &child_meta.labels,
    };
    children.extend(metrics_children(view, &metrics_target, group.class()));
    children
}

/// The ServiceAccount, Role and RoleBinding of the group's Pods.
fn permissions(view: &View, group: &Group) -> Vec<Child> {
    let secrets = accessible_secrets(view, group);
    let mut rules = rbac::state_rules(&secrets);
    if group.type_() == ProxyGroupType::KubeApiServer
        && let Some(rule) = rbac::config_watch_rule(&secrets)
    {
        rules.push(rule);
    }

    let mut children = Vec::new();
    // In auth mode, the Pods use an account that the chart creates.
    if !group.resource.is_auth_mode() {
        children.push(group.child_meta.child(Kind::SERVICE_ACCOUNT, group.name()));
    }
    children.extend(rbac::grant(view, &group.child_meta, group.name(), group.account(), rules));
    children
}

/// The names of the Secrets that the group's Role covers.
fn accessible_secrets(view: &View, group: &Group) -> Vec<String> {
    let mut secrets = Vec::new();
    for ordinal in active_ordinals(view, &group.resource.object.subject(), group.replicas()) {
        let state_secret = replica_name(group.name(), ordinal);
        secrets.push(config_secret_name(&state_secret));
        secrets.push(state_secret);
    }
    if group.shares_acme_account() || acme::is_in_use(view, &group.resource) {
        secrets.push(acme::SECRET.into());
    }
    secrets
}

/// The ConfigMap that tells every replica what to serve. A kube-apiserver group has none.
fn shared_config_map(group: &Group, config: &GroupConfig) -> Option<Child> {
    let name = shared_config_name(&group.resource)?;
    let config_map = group.child_meta.child(Kind::CONFIG_MAP, name);
    if group.type_() == ProxyGroupType::Egress {
        let pings = HEALTH_PINGS_PER_REPLICA * u64::from(group.replicas());
        return Some(config_map.files([("hep-pings", pings.to_string())]));
    }
    Some(config.fill(config_map))
}

fn add_acme_warnings(view: &View, group: &Group, plan: &mut Plan) {
    let deletion_warning = acme::deletion_warning(view);
    match &group.acme_sharing {
        acme::Sharing::Off => {}
        acme::Sharing::On => plan.add(deletion_warning),
        acme::Sharing::Refused(problem) => {
            let event = warning(problem.cause, format_args!("each replica keeps its own ACME account: {problem}"));
            plan.add([Step::Warn(group.resource.object.clone(), event)]);
        }
    }
}
