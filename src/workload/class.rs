//! Applies a ProxyClass to a workload.

use k8s_openapi::api::core::v1::{Container, EnvVar};
use tailkeeper_api::{ProxyClass, ProxyPod};
use tailkeeper_engine::Labels;
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::Workload;
use super::pod::{tcp_port, var};

/// The variable that opens a proxy's debug port.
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
    /// Applies the settings of a class on top of the generated ones.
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
        add_class_entries(&mut metadata.labels, &class.labels);
        add_class_entries(&mut metadata.annotations, &class.annotations);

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

        if let Some(settings) = &class.tailscale_init_container
            && let Some(init) = pod.init_containers.as_mut().and_then(|containers| containers.first_mut())
        {
            override_container(init, &settings.container);
        }
        if let Some(settings) = &class.tailscale_container
            && let Some(main) = pod.containers.first_mut()
        {
            override_container(main, &settings.container);
        }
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

/// Adds a class's labels or annotations to the generated ones. Where both have a key, the generated value wins.
fn add_class_entries(generated: &mut Option<Labels>, class: &Labels) {
    if class.is_empty() {
        return;
    }
    let mut merged = class.clone();
    for (key, value) in generated.take().unwrap_or_default() {
        if key != UNPROTECTED_ANNOTATION {
            merged.insert(key, value);
        }
    }
    *generated = Some(merged);
}

/// Replaces each setting of the container that the class gives a value, and appends the class's variables.
fn override_container(container: &mut Container, class: &tailkeeper_api::Container) {
    if let Some(context) = &class.security_context {
        container.security_context = Some(context.clone());
    }
    if let Some(image) = &class.image
        && !image.is_empty()
    {
        container.image = Some(image.clone());
    }
    if let Some(policy) = class.image_pull_policy {
        container.image_pull_policy = Some(policy.as_str().into());
    }
    if let Some(wanted) = &class.resources {
        let resources = container.resources.get_or_insert_default();
        if wanted.requests.as_ref().is_some_and(|requests| !requests.is_empty()) {
            resources.requests.clone_from(&wanted.requests);
        }
        if wanted.limits.as_ref().is_some_and(|limits| !limits.is_empty()) {
            resources.limits.clone_from(&wanted.limits);
        }
    }
    container.env.get_or_insert_default().extend(class_env(class));
}

/// The variables that a class sets for a container.
pub fn class_env(container: &tailkeeper_api::Container) -> impl Iterator<Item = EnvVar> {
    container.env.iter().map(|entry| EnvVar { name: entry.name.clone(), value: entry.value.clone(), value_from: None })
}
