//! The API server proxy on the operator's own device, which the official operator runs inside its process.
//!
//! Here it is one Pod. The *front*, a stock proxy, is that device: it ends TLS and passes each connection on with the
//! caller's address. The stock *authenticator* looks the caller up, for which it needs a device of its own. Between them
//! is our header filter.

pub mod status;
mod tags;
mod template;

pub use template::authenticator_image;

use serde_json::{Map, Value, json};
use tailkeeper_engine::{Cached, Check, Child, ChildMeta, Kind, Meta, Object};
use tailkeeper_tailscale::proxy::{ApiServerConfig, CapVersion, Config, TailscaledConfig, config_secret_name};

use crate::apply::{Confirmation, Instances, Plan, Step, Task, apply, live_child};
use crate::base::{ApiProxySettings, Problem, TailnetName, labels, problem};
use crate::cache::{Index, Pod, Secret, View};
use crate::controller::Component;
use crate::policy::proxy_class;
use crate::records::installation;
use crate::replica::{self, ClaimedDevice, DesiredReplica, DesiredReplicas};
use crate::tailnet::Access;
use crate::workload::image::{self, Feature};
use crate::workload::{abandoned_pods, inherit, pull_secrets, rbac};

/// Of its StatefulSet and Role, and of the ServiceAccount that the chart makes for it.
pub const NAME: &str = "tailkeeper-api-proxy";
const POD: &str = "tailkeeper-api-proxy-0";
const AUTHENTICATOR_STATE: &str = "tailkeeper-api-proxy-authenticator";
const PARENT_TYPE: &str = "api-proxy";
/// The start of the keys under which a daemon stores its serve config.
const STORED_SERVE_CONFIG: &str = "_serve";

pub const TASK: Task = Task {
    title: "the API server proxy",
    category: "APIServerProxy",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};

pub const COMPONENT: Component = Component { task: TASK, is_child, name: NAME, summary: status::summary };

fn is_child(meta: &Meta) -> bool {
    labels::is_managed(meta) && meta.label(labels::PARENT_TYPE) == Some(PARENT_TYPE)
}

fn plan(view: &View, _: &str) -> Option<Plan> {
    let access = match Access::unchecked(view, &TailnetName::OWN) {
        Ok(access) => access,
        Err(problem) => return Some(problem.into()),
    };
    match &view.settings.api_proxy {
        Some(settings) => Some(provide(view, settings, access).unwrap_or_else(Plan::from)),
        None => Some(remove(view, &access)),
    }
}

/// What it needs of the cluster.
struct Prerequisites<'a> {
    account: &'a Object,
    class: Option<Cached<tailkeeper_api::ProxyClass>>,
    operator: k8s_openapi::api::core::v1::PodSpec,
}

/// Fails with the first thing that keeps it from being provisioned.
fn resolve<'a>(view: &View<'a>) -> Result<Prerequisites<'a>, Problem> {
    let settings = view.settings;
    let class = proxy_class::resolve(view, settings.default_proxy_class.as_deref())?;
    Feature::SendingProxyProtocol.check(image::of_class(class.as_deref()).unwrap_or(&settings.proxy_image))?;
    Feature::ReadingProxyProtocol.check(&settings.k8s_proxy_image)?;
    let account = view.object(Kind::SERVICE_ACCOUNT, &view.local_name(NAME)).ok_or_else(|| {
        problem!(
            Invalid,
            "APISERVER_PROXY: there is no ServiceAccount {NAME}; set the chart's apiServerProxyConfig.mode, which makes it"
        )
    })?;
    let operator = template::operator_pod(view).ok_or_else(|| {
        problem!(
            Invalid,
            "APISERVER_PROXY: there is no Deployment tailkeeper to take the image from; install the chart"
        )
    })?;
    Ok(Prerequisites { account, class, operator })
}

fn provide(view: &View, settings: &ApiProxySettings, access: Access) -> Result<Plan, Problem> {
    let Prerequisites { account, class, operator } = resolve(view)?;
    let subject = TASK.on("");
    let meta = ChildMeta::labelled(labels::children_of(PARENT_TYPE, NAME));
    let mut plan = Plan::default();
    let Some(tags) = tags::of_authenticator(view, settings, &access, &mut plan) else { return Ok(plan) };

    let mut required = apply(view, &subject, [front_state(view)])?;
    let replicas =
        [(authenticator(view, settings, &meta), tags), (front(view, settings, &meta), settings.tags.clone())];
    for (replica, tags) in replicas {
        let desired = DesiredReplicas { access: access.clone(), tags, replicas: vec![replica] };
        plan.absorb(desired.plan_keys(view, &subject, POD, &mut required)?);
    }

    // These go with the release. The Secrets stay, so that the next installation has the same devices.
    let owner = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "name": NAME, "uid": account.meta.uid });
    let owned = |child: Child| child.with(json!({ "metadata": { "ownerReferences": [owner] } }));
    let (workload, inputs) = template::workload(view, settings, class.as_ref(), operator, &meta);
    // In order, a Pod that cannot start would never be replaced.
    let mut workload = workload.stateful_set(&meta).initially(json!({ "spec": { "podManagementPolicy": "Parallel" } }));
    pull_secrets::add_to(view, &mut workload);
    let live = live_child(view, &subject, &workload)?;
    let event = inherit::choose_template(view, &mut workload, live.map(AsRef::as_ref), &inputs);
    let [role, binding] = permissions(view, &meta);
    required.extend(apply(view, &subject, [role, binding, workload].map(owned))?);
    if let (Some(live), Some(event)) = (live, event) {
        required.push(Step::Warn(live.clone(), event));
    }

    if required.is_empty() {
        plan.add(abandoned_pods(view, &subject));
    }
    plan.add(required);
    Ok(plan)
}

/// The official operator's state Secret. It is never ours to delete.
fn front_state(view: &View) -> Child {
    let name = &view.settings.operator_secret;
    let stored = view.local::<Secret>(name);
    // The front keeps its serve config in memory. Left here, it would take port 443 from a returning official operator.
    let served = stored.iter().flat_map(|it| it.data.keys()).filter(|key| key.starts_with(STORED_SERVE_CONFIG));
    let removed = Map::from_iter(served.map(|key| (key.to_owned(), Value::Null)));
    let annotations = json!({ installation::OWNER_ANNOTATION: installation::owner_id(view).as_str() });
    let secret = ChildMeta::default().child(Kind::SECRET, name).adoptable();
    secret.with(json!({ "metadata": { "annotations": annotations }, "data": removed }))
}

/// Set if the front has turned out too old to send the caller's address, which its tag need not show. A caller could
/// then send one itself, so the port stays closed.
fn outdated_front(view: &View) -> Option<Problem> {
    const SENDS_ADDRESS: u32 = 131;
    let version = view.local::<Secret>(&view.settings.operator_secret)?.state().capability_version?;
    if version >= SENDS_ADDRESS {
        return None;
    }
    Some(Feature::SendingProxyProtocol.refusal("older"))
}

fn front(view: &View, settings: &ApiProxySettings, meta: &ChildMeta) -> DesiredReplica {
    let config = TailscaledConfig {
        server_url: view.settings.login_url.clone(),
        hostname: settings.hostname.clone(),
        ..TailscaledConfig::default()
    };
    DesiredReplica {
        name: view.settings.operator_secret.clone(),
        state_secret: None,
        key_secret: meta
            .child(Kind::SECRET, config_secret_name(POD))
            .files(template::files(outdated_front(view).is_none())),
        config: Config::Tailscaled(&[CapVersion(106)], config),
    }
}

fn authenticator(view: &View, settings: &ApiProxySettings, meta: &ChildMeta) -> DesiredReplica {
    const SUFFIX: &str = "-authenticator";
    let stem = &settings.hostname[..settings.hostname.floor_char_boundary(63 - SUFFIX.len())];
    let config = ApiServerConfig {
        state_secret: AUTHENTICATOR_STATE.into(),
        debug: view.settings.debug_proxies,
        server_url: view.settings.login_url.clone(),
        metrics: None,
        hostname: format!("{stem}{SUFFIX}"),
        accept_routes: None,
        advertise_services: Vec::new(),
        mode: settings.mode,
        service_name: None,
        // It has no name to get one for, and would otherwise list Secrets in search of them.
        issues_certificates: true,
        static_endpoints: Vec::new(),
    };
    DesiredReplica {
        name: AUTHENTICATOR_STATE.into(),
        state_secret: Some(meta.child(Kind::SECRET, AUTHENTICATOR_STATE)),
        key_secret: meta.child(Kind::SECRET, config_secret_name(AUTHENTICATOR_STATE)),
        config: Config::ApiServer(config),
    }
}

fn permissions(view: &View, meta: &ChildMeta) -> [Child; 2] {
    let states = [view.settings.operator_secret.clone(), AUTHENTICATOR_STATE.into()];
    let rules = [
        rbac::secrets_rule(&states, &["get", "patch", "update"]),
        rbac::secrets_rule(&[config_secret_name(AUTHENTICATOR_STATE)], &["get", "list", "watch"]),
        Some(rbac::events_rule()),
    ];
    rbac::grant(view, meta, NAME, NAME, rules.into_iter().flatten().collect())
}

/// First the Pod stops, then the authenticator's device goes, then the rest. The operator's device stays.
fn remove(view: &View, access: &Access) -> Plan {
    let children = view.members(&Index::Children(TASK.on("")));
    if let Some(workload) = children.iter().find(|child| child.kind.is_workload()) {
        if workload.meta.is_deleting() {
            return Plan::default();
        }
        return Plan::of([Step::Delete(workload.clone())]);
    }
    if children.is_empty() || view.local::<Pod>(POD).is_some() {
        return Plan::default();
    }
    let confirmation = Confirmation::of(Check::absent(Kind::POD, view.local_name(POD)));
    let mut steps = Vec::from_iter(confirmation.steps());
    if let Some(device) = device_in(view, AUTHENTICATOR_STATE) {
        steps.push(replica::delete_device(access, device, confirmation));
    }
    for child in children.iter().filter(|child| !child.meta.is_deleting()) {
        steps.push(Step::Delete(child.clone()));
    }
    Plan::of(steps)
}

fn device_in(view: &View, state_secret: &str) -> Option<ClaimedDevice> {
    ClaimedDevice::in_state(&*view.local::<Secret>(state_secret)?)
}
