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
use crate::workload::pod::{self, Own, var};
use crate::workload::{ClassFeatures, Hardening, HealthCheck, Inputs, Workload, static_endpoints};

pub fn inputs(settings: &Settings, proxy: &StandaloneProxy, replicas: u32) -> Inputs {
    Inputs::of_proxy(settings, proxy.class.as_ref())
        .with("firewall", &settings.firewall_mode)
        .with("priority", &settings.priority_class)
        .with("replicas", replicas)
        .with("target", proxy.role.target().map(|target| (target.variable, &target.address)))
        .with("clusterTraffic", proxy.role.forwards_cluster_traffic())
        .with("port", proxy.listen_port)
}

pub fn workload(view: &View, proxy: &StandaloneProxy, replicas: u32, selector: Labels) -> Workload {
    let (settings, role) = (view.settings, &proxy.role);
    let name = |ordinal| replica_name(&proxy.name, ordinal);
    let configs = (0..replicas).map(|i| pod::config_volume(i, &name(i), name(i)));
    let serve = (0..replicas).filter(|_| role.has_serve_config()).map(|i| serve_volume(i, name(i)));
    let (volumes, mounts) = configs.chain(serve).unzip();
    let main = Container {
        security_context: pod::privileged().filter(|_| !role.is_userspace()),
        env: Some(env(settings, role, proxy.listen_port)),
        volume_mounts: Some(mounts),
        ..pod::proxy_container(settings)
    };
    let spec = PodSpec {
        service_account_name: Some(proxy.name.clone()),
        priority_class_name: settings.priority_class.clone(),
        init_containers: (!role.is_userspace()).then(|| vec![pod::sysctler(settings)]),
        containers: vec![main],
        volumes: Some(volumes),
        ..Default::default()
    };
    let metadata = ObjectMeta {
        // It has no effect on Pods, but a template without it is a new revision.
        deletion_grace_period_seconds: Some(10),
        labels: Some(proxy.child_meta.labels.clone().into_iter().chain(selector.clone()).collect()),
        annotations: role.target().map(|target| labels::from([(target.annotation, &target.address)])),
        ..Default::default()
    };
    let mut workload = Workload {
        name: proxy.name.clone(),
        replicas,
        selector,
        service_name: Some(proxy.name.clone()),
        template: PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) },
        ..Default::default()
    };
    if let Some(class) = &proxy.class {
        workload.apply_class(
            class,
            ClassFeatures { telemetry: role.has_local_port(), certificates: role.has_serve_config() },
        );
    }
    let health = if role.has_local_port() { HealthCheck::Port } else { HealthCheck::Command };
    workload.harden(view, proxy.class.as_deref(), Hardening { is_unprivileged: role.is_userspace(), health });
    workload
}

fn env(settings: &Settings, role: &ProxyRole, listen_port: Option<u16>) -> Vec<EnvVar> {
    let mut env = vec![var("TS_USERSPACE", role.is_userspace().to_string())];
    env.extend([Own::Ip, Own::Name, Own::Uid].map(Own::var));
    env.extend([
        var("TS_KUBE_SECRET", "$(POD_NAME)"),
        var("TS_EXPERIMENTAL_SERVICE_AUTO_ADVERTISEMENT", "false"),
        var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)"),
        var("TS_DEBUG_ACME_FORCE_RENEWAL", "true"),
    ]);
    env.extend(listen_port.map(static_endpoints::listen_on));
    if role.forwards_cluster_traffic() {
        env.push(var("EXPERIMENTAL_ALLOW_PROXYING_CLUSTER_TRAFFIC_VIA_INGRESS", "true"));
    }
    env.extend(pod::firewall_mode(settings));
    env.extend(role.target().map(|target| var(target.variable, &target.address)));
    if role.has_serve_config() {
        env.push(var("TS_SERVE_CONFIG", format!("/etc/tailscaled/$(POD_NAME)/{STANDALONE_SERVE_FILE}")));
    }
    env.push(var("TS_INTERNAL_APP", role.app));
    env
}

fn serve_volume(ordinal: u32, replica: String) -> (Volume, VolumeMount) {
    let path = format!("/etc/tailscaled/{replica}");
    let items =
        Some(vec![KeyToPath { key: STANDALONE_SERVE_FILE.into(), path: STANDALONE_SERVE_FILE.into(), mode: None }]);
    let secret = Some(SecretVolumeSource { secret_name: Some(replica), items, ..Default::default() });
    pod::mounted(Volume { name: format!("serve-config-{ordinal}"), secret, ..Default::default() }, path)
}
