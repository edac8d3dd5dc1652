//! The API server proxy's Pod template, and the files that join its containers.

use k8s_openapi::api::core::v1::{Capabilities, Container, PodSpec, PodTemplateSpec, SecurityContext, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use tailkeeper_api::{KubeApiServerMode, ProxyClass};
use tailkeeper_engine::{Cached, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::serve::{OWN_DOMAIN, Site};
use tailkeeper_tailscale::proxy::{config_secret_name, to_json};

use super::{AUTHENTICATOR_STATE, NAME, POD};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{ApiProxySettings, Settings, labels};
use crate::cache::{StatefulSet, View, own_namespace};
use crate::workload::pod::{self, DownwardField, var};
use crate::workload::{ClassFeatures, Hardening, HealthCheck, Inputs, Workload, class_env, image};

/// Where the other two containers listen. They believe the address that a connection claims, and a daemon in userspace
/// mode passes every port of its device on to 127.0.0.1, so there any peer could claim to be anyone.
const HIDDEN_LOOPBACK: &str = "127.0.0.2";
const FILTER_PORT: u16 = 8080;
/// It makes that address the authenticator's `localhost`, where it listens on port 80.
const HOSTS_FILE: &str = "hosts";
/// Access to the cluster must not hang on a registry.
const KEPT_ON_NODE: &str = "IfNotPresent";
const OPERATOR: &str = "tailkeeper";

pub fn files(is_open: bool) -> [(&'static str, Vec<u8>); 2] {
    let mut site = Site::default();
    if is_open {
        site.pass_on(OWN_DOMAIN, 443, format!("{HIDDEN_LOOPBACK}:{FILTER_PORT}"));
    }
    [(STANDALONE_SERVE_FILE, to_json(&site)), (HOSTS_FILE, format!("{HIDDEN_LOOPBACK} localhost\n").into())]
}

pub fn authenticator_image(settings: &Settings) -> &str {
    &settings.k8s_proxy_image
}

/// The operator's own Pod. The filter has its image, and the proxy runs where it may, as the official one does.
pub fn operator_pod(view: &View) -> Option<PodSpec> {
    let pod = |operator: &Object| operator.json()["spec"]["template"]["spec"].take();
    let pod = view.aspect(own_namespace::kind(view.settings, Kind::DEPLOYMENT), &view.own_name(OPERATOR), pod)?;
    PodSpec::deserialize(pod).ok().filter(|pod| !pod.containers.is_empty())
}

pub fn workload(
    view: &View,
    proxy: &ApiProxySettings,
    class: Option<&Cached<ProxyClass>>,
    operator: PodSpec,
    meta: &ChildMeta,
) -> (Workload, Inputs) {
    let settings = view.settings;
    let own = operator.containers.first().cloned().unwrap_or_default();
    let inputs = Inputs::of_proxy(settings, class)
        .with_other_image("apiServerImage", &settings.k8s_proxy_image)
        .with("ownRepository", own.image.as_deref().map(image::repository))
        .with("placement", (&operator.node_selector, &operator.tolerations, &operator.priority_class_name))
        .with("mode", proxy.mode)
        .with("state", &settings.operator_secret);

    let (volume, config) = pod::config_volume(0, POD, config_secret_name(POD));
    let hosts = VolumeMount { mount_path: "/etc/hosts".into(), sub_path: Some(HOSTS_FILE.into()), ..config.clone() };
    let pod = PodSpec {
        service_account_name: Some(NAME.into()),
        containers: vec![front(settings, config), filter(settings, own), authenticator(settings, class, hosts)],
        volumes: Some(vec![volume]),
        ..Default::default()
    };
    // The authenticator reads its mode only as it starts.
    let mode = if proxy.mode == KubeApiServerMode::Auth { "auth" } else { "noauth" };
    let annotations = labels::from([("tailkeeper.dev/mode", mode)]);
    let metadata =
        ObjectMeta { labels: Some(meta.labels.clone()), annotations: Some(annotations), ..Default::default() };
    let mut workload = Workload {
        name: NAME.into(),
        replicas: 1,
        selector: meta.labels.clone(),
        template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
        ..Default::default()
    };
    if let Some(class) = class {
        workload.apply_class(class, ClassFeatures { telemetry: false, certificates: false });
    }
    if image::named(settings, class.map(|class| &**class)).is_none()
        && let Some(newer) = newer_official_image(view)
        && let Some(front) = workload.main()
    {
        front.image = Some(newer);
    }
    // The authenticator has the health port.
    let hardening = Hardening { is_unprivileged: true, health: HealthCheck::Command };
    workload.harden(view, class.map(|it| &**it), hardening);

    // Where the class says nothing, the Pod runs where the operator may.
    let pod = workload.pod();
    if pod.node_selector.as_ref().is_none_or(|selector| selector.is_empty()) {
        pod.node_selector = operator.node_selector;
    }
    if pod.tolerations.as_ref().is_none_or(Vec::is_empty) {
        pod.tolerations = operator.tolerations;
    }
    if pod.priority_class_name.is_none() {
        pod.priority_class_name = operator.priority_class_name;
    }
    (workload, inputs)
}

/// The image for a first Pod, if the official operator was of a newer release than the default. It is then inherited.
///
/// That operator ran this device in its own process, so only the images of its proxies tell its release. They do not
/// show that the authenticator's image was published for it, so that one stays the default.
fn newer_official_image(view: &View) -> Option<String> {
    if view.local::<StatefulSet>(NAME).is_some() {
        return None;
    }
    let mut newest = view.settings.proxy_image.clone();
    for workload in view.objects(Kind::STATEFUL_SET) {
        if let Some(workload) = workload.body::<StatefulSet>()
            && workload.metadata.official_write.is_some()
            && let Some(running) = &workload.spec.template.image
            && image::is_later_release(running, &newest)
        {
            newest.clone_from(running);
        }
    }
    if newest == view.settings.proxy_image { None } else { Some(newest) }
}

fn front(settings: &Settings, config: VolumeMount) -> Container {
    let mut env = Vec::from([DownwardField::Name, DownwardField::Uid].map(DownwardField::var));
    env.extend([
        var("TS_USERSPACE", "true"),
        var("TS_KUBE_SECRET", &settings.operator_secret),
        var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", &config.mount_path),
        var("TS_SERVE_CONFIG", format!("{}/{STANDALONE_SERVE_FILE}", config.mount_path)),
    ]);
    Container {
        env: Some(env),
        volume_mounts: Some(vec![config]),
        security_context: only(&[]),
        image_pull_policy: Some(KEPT_ON_NODE.into()),
        ..pod::proxy_container(settings)
    }
}

fn filter(settings: &Settings, own: Container) -> Container {
    let (listen, to) = (format!("--listen={HIDDEN_LOOPBACK}:{FILTER_PORT}"), format!("--to={HIDDEN_LOOPBACK}:80"));
    Container {
        name: "filter".into(),
        image: own.image,
        image_pull_policy: Some(KEPT_ON_NODE.into()),
        args: Some(vec!["filter-headers".into(), listen, to]),
        security_context: only(&[]),
        resources: pod::proxy_container(settings).resources,
        ..Default::default()
    }
}

fn authenticator(settings: &Settings, class: Option<&Cached<ProxyClass>>, hosts: VolumeMount) -> Container {
    let mut env = Vec::from([DownwardField::Name, DownwardField::Uid, DownwardField::Ip].map(DownwardField::var));
    let config = format!("kube:{}/{}", settings.namespace, config_secret_name(AUTHENTICATOR_STATE));
    env.push(var("TS_K8S_PROXY_CONFIG", config));
    let of_class = class.and_then(|class| Some(&class.tailscale_container()?.container));
    env.extend(of_class.into_iter().flat_map(class_env));
    let defaults = pod::proxy_container(settings);
    Container {
        name: "authenticator".into(),
        image: Some(authenticator_image(settings).into()),
        image_pull_policy: Some(KEPT_ON_NODE.into()),
        env: Some(env),
        volume_mounts: Some(vec![hosts]),
        security_context: only(&["NET_BIND_SERVICE"]),
        resources: of_class.and_then(|it| it.resources.clone()).or(defaults.resources),
        ..Default::default()
    }
}

fn only(capabilities: &[&str]) -> Option<SecurityContext> {
    let add = Some(capabilities.iter().map(ToString::to_string).collect());
    Some(SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add, drop: Some(vec!["ALL".into()]) }),
        ..Default::default()
    })
}
