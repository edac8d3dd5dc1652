//! The Pod templates of the three types of group.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, Container, EnvVar, HTTPGetAction, Lifecycle, LifecycleHandler, PodReadinessGate, PodSpec,
    PodTemplateSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::ProxyGroupType;
use tailkeeper_tailscale::proxy::{LOCAL_PORT, config_secret_name};

use super::acme;
use super::plan::Group;
use crate::base::{Settings, replica_name};
use crate::cache::View;
use crate::group::shared_config_name;
use crate::kinds::egress::gate::GATE;
use crate::workload::pod::{self, Own, var};
use crate::workload::{ClassFeatures, Hardening, HealthCheck, Inputs, Workload, image, static_endpoints};

pub fn inputs(settings: &Settings, group: &Group) -> Inputs {
    let inputs = match group.resource.spec.type_ {
        ProxyGroupType::KubeApiServer => Inputs::default()
            .with_class(group.class.as_ref())
            .with_image(&settings.k8s_proxy_image)
            .with_named_image(image::of_class(group.class()).or(Some(&settings.k8s_proxy_image))),
        _ => Inputs::of_proxy(settings, group.class.as_ref()),
    };
    inputs
        .with("firewall", &settings.firewall_mode)
        .with("replicas", group.replicas())
        .with("type", (group.resource.spec.type_.as_str(), group.resource.is_auth_mode()))
        .with("port", group.static_endpoints.as_ref().map(|endpoints| endpoints.target_port))
        .with("acme", acme::is_asked(settings, &group.resource).then_some(&group.access.name))
}

pub fn workload(view: &View, group: &Group) -> Workload {
    let (settings, group_type) = (view.settings, group.resource.spec.type_);
    let mut pod = match shared_config_name(&group.resource) {
        Some(shared_config) => forwarding_pod(settings, group, shared_config),
        None => api_server_pod(settings, group),
    };
    pod.service_account_name = Some(group.account().into());
    let metadata = ObjectMeta {
        // These three have no effect on Pods, but a template without them is a new revision.
        name: Some(group.name().into()),
        namespace: Some(settings.namespace.clone()),
        deletion_grace_period_seconds: Some(if drains(group) { 360 } else { 10 }),
        labels: Some(group.child_meta.labels.clone()),
        ..Default::default()
    };
    let mut workload = Workload {
        name: group.name().into(),
        replicas: group.replicas(),
        selector: group.child_meta.labels.clone(),
        template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
        ..Default::default()
    };
    if let Some(class) = group.class() {
        workload
            .apply_class(class, ClassFeatures { telemetry: true, certificates: group_type != ProxyGroupType::Egress });
    }
    let is_unprivileged = group_type == ProxyGroupType::KubeApiServer;
    let health = if is_unprivileged { HealthCheck::FixedPort } else { HealthCheck::Port };
    workload.harden(view, group.class(), Hardening { is_unprivileged, health });
    workload
}

/// Whether Pods wait for egress traffic to reach them, and to leave them. Both need the health port where it is.
fn drains(group: &Group) -> bool {
    let container = group.class().and_then(|class| class.tailscale_container());
    let moves_port =
        container.is_some_and(|main| main.container.env.iter().any(|var| var.name == "TS_LOCAL_ADDR_PORT"));
    group.resource.spec.type_ == ProxyGroupType::Egress && !moves_port
}

fn listen_port(group: &Group) -> Option<EnvVar> {
    group.static_endpoints.as_ref().map(|endpoints| static_endpoints::listen_on(endpoints.target_port))
}

fn forwarding_pod(settings: &Settings, group: &Group, shared_config: String) -> PodSpec {
    let name = group.name();
    let configs = (0..group.replicas())
        .map(|i| pod::config_volume(i, &replica_name(name, i), config_secret_name(&replica_name(name, i))));
    let config_map = Some(ConfigMapVolumeSource { name: shared_config.clone(), ..Default::default() });
    let shared = pod::mounted(Volume { name: shared_config, config_map, ..Default::default() }, "/etc/proxies");
    let (volumes, mounts) = configs.chain([shared]).unzip();
    let drain = HTTPGetAction {
        path: Some("/internal-egress-services-preshutdown".into()),
        port: IntOrString::Int(LOCAL_PORT.into()),
        ..Default::default()
    };
    let pre_stop = Some(LifecycleHandler { http_get: Some(drain), ..Default::default() });
    let main = Container {
        security_context: pod::privileged(),
        env: Some(forwarding_env(settings, group)),
        volume_mounts: Some(mounts),
        lifecycle: drains(group).then(|| Lifecycle { pre_stop, ..Default::default() }),
        ..pod::proxy_container(settings)
    };
    PodSpec {
        init_containers: Some(vec![pod::sysctler(settings)]),
        containers: vec![main],
        volumes: Some(volumes),
        readiness_gates: drains(group).then(|| vec![PodReadinessGate { condition_type: GATE.into() }]),
        ..Default::default()
    }
}

fn forwarding_env(settings: &Settings, group: &Group) -> Vec<EnvVar> {
    let mut env = vec![var("TS_USERSPACE", "false")];
    env.extend([Own::Ip, Own::Name, Own::Uid, Own::Ips].map(Own::var));
    env.extend([
        var("TS_KUBE_SECRET", "$(POD_NAME)"),
        var("TS_EXPERIMENTAL_SERVICE_AUTO_ADVERTISEMENT", "false"),
        var("TS_STATE", "kube:$(POD_NAME)"),
        var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)"),
    ]);
    env.extend(listen_port(group));
    env.extend(pod::firewall_mode(settings));
    if group.resource.spec.type_ == ProxyGroupType::Egress {
        env.extend([
            var("TS_EGRESS_SERVICES_CONFIG_PATH", "/etc/proxies/egress-services"),
            var("TS_EGRESS_PROXIES_CONFIG_PATH", "/etc/proxies"),
            var("TS_INTERNAL_APP", "k8s-operator-proxygroup-egress"),
            var("TS_ENABLE_HEALTH_CHECK", "true"),
        ]);
        return env;
    }
    env.extend([
        var("TS_INTERNAL_APP", "k8s-operator-proxygroup-ingress"),
        var("TS_INGRESS_PROXIES_CONFIG_PATH", "/etc/proxies/ingress-config.json"),
        var("TS_SERVE_CONFIG", "/etc/proxies/serve-config.json"),
        var("TS_EXPERIMENTAL_CERT_SHARE", "true"),
    ]);
    if group.shares_acme_account {
        env.push(var(acme::VARIABLE, acme::SECRET));
        env.push(var("TS_ACME_ACCOUNT_FIELD", acme::field(&group.access.name)));
    } else {
        env.push(var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"));
    }
    env
}

fn api_server_pod(settings: &Settings, group: &Group) -> PodSpec {
    let mut env = Vec::from([Own::Name, Own::Uid, Own::Ip, Own::Ips].map(Own::var));
    env.push(var("TS_K8S_PROXY_CONFIG", format!("kube:{}/$(POD_NAME)-config", settings.namespace)));
    env.push(var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"));
    env.extend(listen_port(group));
    let main = Container {
        name: "tailscale".into(),
        image: Some(settings.k8s_proxy_image.clone()),
        ports: Some(vec![pod::tcp_port("k8s-proxy", 443)]),
        env: Some(env),
        ..Default::default()
    };
    PodSpec { containers: vec![main], ..Default::default() }
}
