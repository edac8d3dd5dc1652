//! Lays a ProxyClass over a workload.

use k8s_openapi::api::core::v1::{Container, EnvVar};
use tailkeeper_api::{ProxyClass, ProxyPod};
use tailkeeper_engine::Labels;
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::Workload;
use super::pod::{tcp_port, var};

pub const DEBUG_VARIABLE: &str = "TS_DEBUG_ADDR_PORT";
const DEBUG_PORT: u16 = 9001;
const STAGING_DIRECTORY: &str = "https://acme-staging-v02.api.letsencrypt.org/directory";
/// The one generated annotation that a class's annotations displace.
const UNPROTECTED_ANNOTATION: &str = "tailscale.com/operator-last-set-cluster-dns-name";

/// The parts of a class that only some proxies take.
#[derive(Clone, Copy)]
pub struct ClassFeatures {
    /// The metrics and debug listeners.
    pub telemetry: bool,
    /// The choice of certificate authority.
    pub certificates: bool,
}

impl Workload {
    pub fn apply_class(&mut self, class: &ProxyClass, features: ClassFeatures) {
        if let Some(main) = self.main() {
            add_features(main, class, features);
        }
        let Some(settings) = &class.spec.stateful_set else { return };
        self.labels.clone_from(&settings.labels);
        self.annotations.clone_from(&settings.annotations);
        if let Some(pod) = &settings.pod {
            self.apply_pod_settings(pod);
        }
    }

    fn apply_pod_settings(&mut self, class: &ProxyPod) {
        let metadata = self.template.metadata.get_or_insert_default();
        underlay(&mut metadata.labels, &class.labels);
        underlay(&mut metadata.annotations, &class.annotations);

        let pod = self.pod();
        pod.security_context.clone_from(&class.security_context);
        pod.image_pull_secrets = Some(class.placement.image_pull_secrets.clone());
        pod.node_name.clone_from(&class.node_name);
        pod.node_selector = Some(class.placement.node_selector.clone());
        pod.affinity.clone_from(&class.placement.affinity);
        pod.tolerations = Some(class.placement.tolerations.clone());
        pod.priority_class_name.clone_from(&class.priority_class_name);
        pod.topology_spread_constraints = Some(class.topology_spread_constraints.clone());
        pod.dns_policy = class.dns_policy.map(|policy| policy.as_str().into());
        pod.dns_config.clone_from(&class.dns_config);

        let init = pod.init_containers.iter_mut().flatten().next().zip(class.tailscale_init_container.as_ref());
        let main = pod.containers.first_mut().zip(class.tailscale_container.as_ref());
        init.into_iter().chain(main).for_each(|(container, class)| override_container(container, &class.container));
    }
}

fn add_features(main: &mut Container, class: &ProxyClass, features: ClassFeatures) {
    let env = main.env.get_or_insert_default();
    if features.telemetry && class.debug_enabled() {
        env.push(var(DEBUG_VARIABLE, format!("$(POD_IP):{DEBUG_PORT}")));
        env.push(var("TS_TAILSCALED_EXTRA_ARGS", "--debug=$(TS_DEBUG_ADDR_PORT)"));
        main.ports.get_or_insert_default().push(tcp_port("debug", DEBUG_PORT));
    }
    if features.telemetry && class.metrics_enabled() {
        env.push(var("TS_LOCAL_ADDR_PORT", format!("$(POD_IP):{LOCAL_PORT}")));
        env.push(var("TS_ENABLE_METRICS", "true"));
        main.ports.get_or_insert_default().push(tcp_port("metrics", LOCAL_PORT));
    }
    if features.certificates && class.uses_staging_certificates() {
        env.push(var("TS_DEBUG_ACME_DIRECTORY_URL", STAGING_DIRECTORY));
    }
}

/// Adds the class's entries under the generated ones.
fn underlay(generated: &mut Option<Labels>, class: &Labels) {
    if !class.is_empty() {
        let protected = generated.take().into_iter().flatten().filter(|(key, _)| key != UNPROTECTED_ANNOTATION);
        *generated = Some(class.clone().into_iter().chain(protected).collect());
    }
}

fn override_container(container: &mut Container, class: &tailkeeper_api::Container) {
    fn replace<T: Clone>(field: &mut Option<T>, value: Option<&T>) {
        *field = value.cloned().or(field.take());
    }
    replace(&mut container.security_context, class.security_context.as_ref());
    replace(&mut container.image, class.image.as_ref().filter(|image| !image.is_empty()));
    replace(&mut container.image_pull_policy, class.image_pull_policy.map(|policy| policy.as_str().into()).as_ref());
    if let Some(wanted) = &class.resources {
        let resources = container.resources.get_or_insert_default();
        replace(&mut resources.requests, wanted.requests.as_ref().filter(|requests| !requests.is_empty()));
        replace(&mut resources.limits, wanted.limits.as_ref().filter(|limits| !limits.is_empty()));
    }
    container.env.get_or_insert_default().extend(class_env(class));
}

pub fn class_env(container: &tailkeeper_api::Container) -> impl Iterator<Item = EnvVar> {
    container.env.iter().map(|entry| EnvVar { name: entry.name.clone(), value: entry.value.clone(), value_from: None })
}
