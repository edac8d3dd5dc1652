//! The Pod templates of the three types of group.
//!
//! Any change to a template but its size restarts the Pods, even one to the order of a list.

use k8s_openapi::api::apps::v1::StatefulSetUpdateStrategy;
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, Container, EnvVar, HTTPGetAction, Lifecycle, LifecycleHandler, PodReadinessGate, PodSpec,
    PodTemplateSpec, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;
use tailkeeper_api::ProxyGroupType;
use tailkeeper_api::annotations::USERSPACE;
use tailkeeper_tailscale::proxy::{LOCAL_PORT, config_secret_name};

use super::resolved::Group;
use super::scaling::{Scale, ScaledRevisions};
use super::{acme, authorities, gate, rollout};
use crate::base::{Settings, replica_name};
use crate::cache::View;
use crate::group::{certificates, shared_config_name};
use crate::kinds::egress;
use crate::records::Record;
use crate::workload::pod::{self, DownwardField, var};
use crate::workload::{ClassFeatures, Hardening, HealthCheck, Inputs, Workload, image, static_endpoints};

/// The settings that the template follows. An inherited template is replaced only once one of these changes.
///
/// The number of replicas is not among them: a running template is resized in place.
pub fn inputs(view: &View, group: &Group) -> Inputs {
    let settings = view.settings;
    let inputs = match group.type_() {
        ProxyGroupType::KubeApiServer => Inputs::default()
            .with_class(group.class.as_ref())
            .with_image(&settings.k8s_proxy_image)
            .with_named_image(image::named_for_api_server(settings, group.class())),
        ProxyGroupType::Egress | ProxyGroupType::Ingress => Inputs::of_proxy(settings, group.class.as_ref()),
    };
    let acme_tailnet = if acme::is_requested(settings, &group.resource) { Some(&group.access.name) } else { None };
    inputs
        .with("firewall", &settings.firewall_mode)
        .with("type", (group.type_().as_str(), group.resource.is_auth_mode()))
        .with("port", group.static_endpoints.as_ref().map(|endpoints| endpoints.target_port))
        .with("acme", acme_tailnet)
        .with_new("userspace", group.resource.is_userspace())
        .with_new("authorities", certificates::authorities(view, &group.resource))
}

/// The group's StatefulSet, with its ProxyClass and its hardening applied.
pub fn workload(view: &View, group: &Group) -> Workload {
    let live = rollout::stateful_set(view, &group.resource);
    let scale = Scale::of(view, group, live.as_ref());
    let mut workload = Workload {
        name: group.name().into(),
        replicas: scale.replicas,
        selector: group.child_meta.labels.clone(),
        template: pod_template(view.settings, group, scale.replicas),
        ..Default::default()
    };
    if let Some(class) = group.class() {
        let features = ClassFeatures { telemetry: true, certificates: group.type_() != ProxyGroupType::Egress };
        workload.apply_class(class, features);
    }

    authorities::add(&mut workload, &certificates::authorities(view, &group.resource));
    if group.resource.is_userspace() {
        workload.annotate_pods(USERSPACE, "true");
    }

    let hardening = match group.type_() {
        ProxyGroupType::KubeApiServer => Hardening { is_unprivileged: true, health: HealthCheck::FixedPort },
        ProxyGroupType::Egress | ProxyGroupType::Ingress => {
            Hardening { is_unprivileged: group.resource.is_userspace(), health: HealthCheck::Port }
        }
    };
    workload.harden(view, group.class(), hardening);

    // A person who holds Pods back with a partition keeps the rollout in their own hands.
    if !live.is_some_and(|live| live.spec.is_partitioned()) {
        let on_delete = StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None };
        workload.update_strategy = Some(on_delete);
    }
    if let Some(record) = scale.record {
        workload.annotations.insert(ScaledRevisions::KEY.into(), json!(record).to_string());
    }
    workload
}

fn pod_template(settings: &Settings, group: &Group, replicas: u32) -> PodTemplateSpec {
    let mut pod = match shared_config_name(&group.resource) {
        Some(shared_config) => forwarding_pod(settings, group, replicas, shared_config),
        None => api_server_pod(settings, group),
    };
    pod.service_account_name = Some(group.account().into());
    pod.readiness_gates = readiness_gate(group).map(|gate| vec![PodReadinessGate { condition_type: gate.into() }]);

    let metadata = ObjectMeta {
        // These three have no effect on Pods, but a template without them is a new revision.
        name: Some(group.name().into()),
        namespace: Some(settings.namespace.clone()),
        deletion_grace_period_seconds: Some(if drains(group) { 360 } else { 10 }),
        labels: Some(group.child_meta.labels.clone()),
        ..Default::default()
    };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) }
}

fn readiness_gate(group: &Group) -> Option<&'static str> {
    match group.type_() {
        ProxyGroupType::Ingress | ProxyGroupType::KubeApiServer => Some(gate::GATE),
        ProxyGroupType::Egress if drains(group) => Some(egress::gate::GATE),
        ProxyGroupType::Egress => None,
    }
}

/// Whether Pods wait for egress traffic to reach them, and to leave them. Both need the default health port.
fn drains(group: &Group) -> bool {
    let container = group.class().and_then(|class| class.tailscale_container());
    let moves_health_port =
        container.is_some_and(|main| main.container.env.iter().any(|var| var.name == "TS_LOCAL_ADDR_PORT"));
    group.type_() == ProxyGroupType::Egress && !moves_health_port
}

/// The Pod of an egress or an ingress group.
fn forwarding_pod(settings: &Settings, group: &Group, replicas: u32, shared_config: String) -> PodSpec {
    let (volumes, mounts) = config_volumes(group, replicas, shared_config).into_iter().unzip();
    let mut main = Container {
        env: Some(forwarding_env(settings, group)),
        volume_mounts: Some(mounts),
        lifecycle: drains(group).then(drain_before_stop),
        ..pod::proxy_container(settings)
    };

    let mut init_containers = None;
    if !group.resource.is_userspace() {
        main.security_context = pod::privileged();
        init_containers = Some(vec![pod::sysctler(settings)]);
    }
    PodSpec { init_containers, containers: vec![main], volumes: Some(volumes), ..Default::default() }
}

/// The config Secret of every replica, as all Pods have one template, and then the shared ConfigMap.
fn config_volumes(group: &Group, replicas: u32, shared_config: String) -> Vec<(Volume, VolumeMount)> {
    let mut volumes = Vec::new();
    for ordinal in 0..replicas {
        let replica = replica_name(group.name(), ordinal);
        volumes.push(pod::config_volume(ordinal, &replica, config_secret_name(&replica)));
    }

    let source = ConfigMapVolumeSource { name: shared_config.clone(), ..Default::default() };
    let shared = Volume { name: shared_config, config_map: Some(source), ..Default::default() };
    volumes.push(pod::mounted(shared, "/etc/proxies"));
    volumes
}

/// The hook that keeps an egress proxy running until cluster traffic has left it.
fn drain_before_stop() -> Lifecycle {
    let request = HTTPGetAction {
        path: Some("/internal-egress-services-preshutdown".into()),
        port: IntOrString::Int(LOCAL_PORT.into()),
        ..Default::default()
    };
    let handler = LifecycleHandler { http_get: Some(request), ..Default::default() };
    Lifecycle { pre_stop: Some(handler), ..Default::default() }
}

fn forwarding_env(settings: &Settings, group: &Group) -> Vec<EnvVar> {
    let mut env = vec![var("TS_USERSPACE", group.resource.is_userspace().to_string())];
    env.extend(
        [DownwardField::Ip, DownwardField::Name, DownwardField::Uid, DownwardField::Ips].map(DownwardField::var),
    );
    env.extend([
        var("TS_KUBE_SECRET", "$(POD_NAME)"),
        var("TS_EXPERIMENTAL_SERVICE_AUTO_ADVERTISEMENT", "false"),
        var("TS_STATE", "kube:$(POD_NAME)"),
        var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)"),
    ]);
    if let Some(endpoints) = &group.static_endpoints {
        env.push(static_endpoints::listen_on(endpoints.target_port));
    }
    if let Some(firewall_mode) = pod::firewall_mode(settings) {
        env.push(firewall_mode);
    }

    if group.type_() == ProxyGroupType::Egress {
        env.extend(egress_env());
    } else {
        env.extend(ingress_env(group));
    }
    env
}

fn egress_env() -> Vec<EnvVar> {
    vec![
        var("TS_EGRESS_SERVICES_CONFIG_PATH", "/etc/proxies/egress-services"),
        var("TS_EGRESS_PROXIES_CONFIG_PATH", "/etc/proxies"),
        var("TS_INTERNAL_APP", "k8s-operator-proxygroup-egress"),
        var("TS_ENABLE_HEALTH_CHECK", "true"),
    ]
}

fn ingress_env(group: &Group) -> Vec<EnvVar> {
    let mut env = vec![var("TS_INTERNAL_APP", "k8s-operator-proxygroup-ingress")];
    if !group.resource.is_userspace() {
        env.push(var("TS_INGRESS_PROXIES_CONFIG_PATH", "/etc/proxies/ingress-config.json"));
    }
    env.push(var("TS_SERVE_CONFIG", "/etc/proxies/serve-config.json"));
    env.push(var("TS_EXPERIMENTAL_CERT_SHARE", "true"));
    if group.shares_acme_account() {
        env.push(var(acme::SECRET_VARIABLE, acme::SECRET));
        env.push(var("TS_ACME_ACCOUNT_FIELD", acme::account_field(&group.access.name)));
    } else {
        env.push(var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"));
    }
    env
}

fn api_server_pod(settings: &Settings, group: &Group) -> PodSpec {
    let mut env = Vec::from(
        [DownwardField::Name, DownwardField::Uid, DownwardField::Ip, DownwardField::Ips].map(DownwardField::var),
    );
    env.push(var("TS_K8S_PROXY_CONFIG", format!("kube:{}/$(POD_NAME)-config", settings.namespace)));
    env.push(var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"));
    if let Some(endpoints) = &group.static_endpoints {
        env.push(static_endpoints::listen_on(endpoints.target_port));
    }

    let main = Container {
        name: "tailscale".into(),
        image: Some(settings.k8s_proxy_image.clone()),
        ports: Some(vec![pod::tcp_port("k8s-proxy", 443)]),
        env: Some(env),
        ..Default::default()
    };
    PodSpec { containers: vec![main], ..Default::default() }
}
