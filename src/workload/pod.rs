//! Parts that proxies' Pod templates share, and the Services that lead to their Pods.

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EnvVar, EnvVarSource, ObjectFieldSelector, ResourceRequirements, SecretVolumeSource,
    SecurityContext, ServicePort, ServiceSpec, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;
use tailkeeper_api::Protocol;
use tailkeeper_engine::Labels;

use crate::base::Settings;
use crate::cache::bodies::OWN_CONTAINERS;

const ENABLE_FORWARDING: &str = "echo 1 > /proc/sys/net/ipv4/ip_forward && if [ -e /proc/sys/net/ipv6/conf/all/forwarding ]; \
                                 then echo 1 > /proc/sys/net/ipv6/conf/all/forwarding; fi";

/// An environment variable with a literal value.
pub fn var(name: &str, value: impl Into<String>) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), ..Default::default() }
}

/// What a Pod can learn about itself through the downward API.
#[derive(Clone, Copy)]
pub enum DownwardField {
    Name,
    Uid,
    Ip,
    Ips,
}

impl DownwardField {
    /// The environment variable that holds this field of the Pod.
    pub fn var(self) -> EnvVar {
        let (name, path) = match self {
            DownwardField::Name => ("POD_NAME", "metadata.name"),
            DownwardField::Uid => ("POD_UID", "metadata.uid"),
            DownwardField::Ip => ("POD_IP", "status.podIP"),
            DownwardField::Ips => ("POD_IPS", "status.podIPs"),
        };
        let field_ref = Some(ObjectFieldSelector { field_path: path.into(), api_version: None });
        EnvVar { name: name.into(), value_from: Some(EnvVarSource { field_ref, ..Default::default() }), value: None }
    }
}

/// The variable that sets a proxy's firewall mode, if the operator is configured with one.
pub fn firewall_mode(settings: &Settings) -> Option<EnvVar> {
    settings.firewall_mode.as_ref().map(|mode| var("TS_DEBUG_FIREWALL_MODE", mode))
}

pub fn tcp_port(name: &str, port: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}

/// The security context of a privileged container.
pub fn privileged() -> Option<SecurityContext> {
    Some(SecurityContext { privileged: Some(true), ..Default::default() })
}

/// The init container that lets a kernel-mode proxy forward packets.
pub fn sysctler(settings: &Settings) -> Container {
    Container {
        name: "sysctler".into(),
        image: Some(settings.proxy_image.clone()),
        security_context: privileged(),
        command: Some(vec!["/bin/sh".into(), "-c".into()]),
        args: Some(vec![ENABLE_FORWARDING.into()]),
        ..Default::default()
    }
}

/// The `tailscale` container, without its variables, mounts and privileges.
pub fn proxy_container(settings: &Settings) -> Container {
    let requests =
        [("cpu", "1m"), ("memory", "1Mi")].map(|(resource, amount)| (resource.into(), Quantity(amount.into())));
    Container {
        name: "tailscale".into(),
        image: Some(settings.proxy_image.clone()),
        image_pull_policy: Some("Always".into()),
        resources: Some(ResourceRequirements { requests: Some(requests.into()), ..Default::default() }),
        ..Default::default()
    }
}

/// A volume and its read-only mount.
pub fn mounted(volume: Volume, path: impl Into<String>) -> (Volume, VolumeMount) {
    let mount =
        VolumeMount { name: volume.name.clone(), mount_path: path.into(), read_only: Some(true), ..Default::default() };
    (volume, mount)
}

/// The name of a replica's config volume, before its ordinal.
pub const CONFIG_VOLUME_PREFIX: &str = "tailscaledconfig-";

/// A replica's config Secret, mounted where its Pod looks for it.
pub fn config_volume(ordinal: u32, pod: &str, secret: String) -> (Volume, VolumeMount) {
    let secret = Some(SecretVolumeSource { secret_name: Some(secret), ..Default::default() });
    let volume = Volume { name: format!("{CONFIG_VOLUME_PREFIX}{ordinal}"), secret, ..Default::default() };
    mounted(volume, format!("/etc/tsconfig/{pod}"))
}

/// A selector that matches all of these labels.
pub fn selector(labels: Labels) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

pub fn service_port(name: &str, protocol: Protocol, port: impl Into<i32>, target: Option<i32>) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        protocol: Some(protocol.as_str().into()),
        port: port.into(),
        target_port: target.map(IntOrString::Int),
        ..Default::default()
    }
}

/// The spec of a Service of this type. With no `selector`, its endpoints are ours to write.
pub fn service(type_: Option<&str>, selector: Option<Labels>, ports: Vec<ServicePort>) -> ServiceSpec {
    ServiceSpec { type_: type_.map(Into::into), selector, ports: Some(ports), ..Default::default() }
}

/// The main container of a stored Pod or Pod template: the first with a name of ours, or else the first of all.
pub fn main_container(pod: &Value) -> &Value {
    let containers = &pod["spec"]["containers"];
    let has_our_name = |container: &&Value| OWN_CONTAINERS.iter().any(|name| container["name"] == *name);
    let ours = containers.as_array().and_then(|all| all.iter().find(has_our_name));
    ours.unwrap_or(&containers[0])
}

/// The image of the main container of a stored Pod or Pod template. It is empty if there is none.
pub fn main_image(pod: &Value) -> &str {
    main_container(pod)["image"].as_str().unwrap_or_default()
}

/// A variable of the main container of a stored Pod or Pod template. Of two with one name, the last counts.
pub fn main_variable<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    let variables = main_container(pod)["env"].as_array()?;
    variables.iter().rfind(|variable| variable["name"] == name)
}
