//! The Pod template of a standalone proxy.

use k8s_openapi::api::core::v1::{
    Container, EnvVar, KeyToPath, PodSpec, PodTemplateSpec, SecretVolumeSource, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_engine::Labels;

use super::{ProxyRole, StandaloneProxy};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{Settings, labels, replica_name};
use crate::cache::View;
use crate::workload::pod::{self, DownwardField, var};
use crate::workload::{ClassFeatures, Hardening, HealthCheck, Inputs, Workload, static_endpoints};

/// The user's settings that [`workload`] reads. A running template is replaced only when one of them changes.
pub fn inputs(settings: &Settings, proxy: &StandaloneProxy, replicas: u32) -> Inputs {
    Inputs::of_proxy(settings, proxy.class.as_ref())
        .with("firewall", &settings.firewall_mode)
        .with("priority", &settings.priority_class)
        .with("replicas", replicas)
        .with("target", proxy.role.target().map(|target| (target.variable, &target.address)))
        .with("clusterTraffic", proxy.role.forwards_cluster_traffic())
        .with("port", proxy.listen_port)
}

/// The proxy's StatefulSet, with its class applied and hardened.
pub fn workload(view: &View, proxy: &StandaloneProxy, replicas: u32, selector: Labels) -> Workload {
    let role = &proxy.role;
    let template = PodTemplateSpec {
        metadata: Some(pod_metadata(proxy, &selector)),
        spec: Some(pod_spec(view.settings, proxy, replicas)),
    };
    let mut workload = Workload {
        name: proxy.name.clone(),
        replicas,
        selector,
        service_name: Some(proxy.name.clone()),
        template,
        ..Default::default()
    };

    if let Some(class) = &proxy.class {
        let features = ClassFeatures { telemetry: role.has_local_port(), certificates: role.has_serve_config() };
        workload.apply_class(class, features);
    }
    let health = if role.has_local_port() { HealthCheck::Port } else { HealthCheck::Command };
    workload.harden(view, proxy.class.as_deref(), Hardening { is_unprivileged: role.is_userspace(), health });
    workload
}

fn pod_metadata(proxy: &StandaloneProxy, selector: &Labels) -> ObjectMeta {
    let mut pod_labels = proxy.child_meta.labels.clone();
    pod_labels.extend(selector.clone());
    ObjectMeta {
        // It has no effect on Pods, but a template without it is a new revision.
        deletion_grace_period_seconds: Some(10),
        labels: Some(pod_labels),
        annotations: proxy.role.target().map(|target| labels::from([(target.annotation, &target.address)])),
        ..Default::default()
    }
}

fn pod_spec(settings: &Settings, proxy: &StandaloneProxy, replicas: u32) -> PodSpec {
    let (volumes, mounts) = mounted_volumes(proxy, replicas).into_iter().unzip();
    let mut main = Container {
        env: Some(env(settings, &proxy.role, proxy.listen_port)),
        volume_mounts: Some(mounts),
        ..pod::proxy_container(settings)
    };

    let mut init_containers = None;
    if !proxy.role.is_userspace() {
        main.security_context = pod::privileged();
        init_containers = Some(vec![pod::sysctler(settings)]);
    }

    PodSpec {
        service_account_name: Some(proxy.name.clone()),
        priority_class_name: settings.priority_class.clone(),
        init_containers,
        containers: vec![main],
        volumes: Some(volumes),
        ..Default::default()
    }
}

/// Every replica's config, and then every replica's serve config. Each Pod finds its own by its name.
fn mounted_volumes(proxy: &StandaloneProxy, replicas: u32) -> Vec<(Volume, VolumeMount)> {
    let mut volumes = Vec::new();
    for ordinal in 0..replicas {
        // A replica's Pod and its Secret have the same name.
        let replica = replica_name(&proxy.name, ordinal);
        volumes.push(pod::config_volume(ordinal, &replica, replica.clone()));
    }
    if proxy.role.has_serve_config() {
        for ordinal in 0..replicas {
            volumes.push(serve_volume(ordinal, replica_name(&proxy.name, ordinal)));
        }
    }
    volumes
}

/// The proxy's variables. Their order is part of the template, and so of its digest.
fn env(settings: &Settings, role: &ProxyRole, listen_port: Option<u16>) -> Vec<EnvVar> {
    let mut env = vec![
        var("TS_USERSPACE", role.is_userspace().to_string()),
        DownwardField::Ip.var(),
        DownwardField::Name.var(),
        DownwardField::Uid.var(),
        var("TS_KUBE_SECRET", "$(POD_NAME)"),
        var("TS_EXPERIMENTAL_SERVICE_AUTO_ADVERTISEMENT", "false"),
        var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)"),
        var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"),
    ];
    if let Some(port) = listen_port {
        env.push(static_endpoints::listen_on(port));
    }
    if role.forwards_cluster_traffic() {
        env.push(var("EXPERIMENTAL_ALLOW_PROXYING_CLUSTER_TRAFFIC_VIA_INGRESS", "true"));
        // From v1.104 a proxy otherwise serves only what arrives through its tunnel. Older ones ignore this.
        env.push(var("TS_SERVE_ALLOW_ALL_INTERFACES", "true"));
    }
    if let Some(firewall_mode) = pod::firewall_mode(settings) {
        env.push(firewall_mode);
    }
    if let Some(target) = role.target() {
        env.push(var(target.variable, &target.address));
    }
    if role.has_serve_config() {
        env.push(var("TS_SERVE_CONFIG", format!("/etc/tailscaled/$(POD_NAME)/{STANDALONE_SERVE_FILE}")));
    }
    env.push(var("TS_INTERNAL_APP", role.app));
    env
}

fn serve_volume(ordinal: u32, replica: String) -> (Volume, VolumeMount) {
    let path = format!("/etc/tailscaled/{replica}");
    let file = KeyToPath { key: STANDALONE_SERVE_FILE.into(), path: STANDALONE_SERVE_FILE.into(), mode: None };
    let secret = Some(SecretVolumeSource { secret_name: Some(replica), items: Some(vec![file]), ..Default::default() });
    pod::mounted(Volume { name: format!("serve-config-{ordinal}"), secret, ..Default::default() }, path)
}
