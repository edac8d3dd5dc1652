//! The children of a DNSConfig.

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::{DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, Container, ContainerPort, PodSpec, PodTemplateSpec, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;
use tailkeeper_api::{DnsConfig, Protocol, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Labels, Object};

use super::active;
use crate::apply::{Plan, Step};
use crate::base::labels::{self, FINALIZER};
use crate::base::{Problem, warning};
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::workload::{Inputs, pod};

/// The name of the nameserver's Service, ServiceAccount and Deployment.
pub const NAME: &str = "nameserver";
/// The name of the ConfigMap that holds the records.
pub const RECORDS: &str = "dnsrecords";
/// The children that pass from one DNSConfig to the next.
pub const CHILDREN: [(Kind, &str); 4] =
    [(Kind::SERVICE, NAME), (Kind::CONFIG_MAP, RECORDS), (Kind::SERVICE_ACCOUNT, NAME), (Kind::DEPLOYMENT, NAME)];

const SERVICE_PORT: u16 = 53;
const CONTAINER_PORT: u16 = 1053;

impl Parent for DnsConfig {
    fn desired_state(view: &View, config: &Cached<Self>) -> Result<DesiredState, Problem> {
        active::check(view, &config.object)?;

        let child_meta = ChildMeta::owned_by(&config.object, child_labels(view, config));
        let children = vec![
            child_meta.child(Kind::SERVICE_ACCOUNT, NAME),
            child_meta.child(Kind::CONFIG_MAP, RECORDS),
            service(&child_meta, config),
            deployment(&child_meta, config),
        ];

        let spec = config.object.json()["spec"].take();
        let named_image = if config.named_tag().is_some() { Some(config.image()) } else { None };
        let template_inputs = Inputs::default().with("spec", spec).with_named_image(named_image.as_deref());
        let extra = Plan::of(cluster_ip_warning(view, config));
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: None, extra })
    }
}

fn child_labels(view: &View, config: &Cached<DnsConfig>) -> Labels {
    let mut labels = labels::children_of(NAME, config.name());
    labels.extend(labels::from([
        (labels::PARENT_NAMESPACE, &view.settings.namespace),
        ("app.kubernetes.io/name", "tailscale"),
        ("app.kubernetes.io/component", NAME),
    ]));
    labels
}

fn pod_labels() -> Labels {
    labels::from([("app", NAME)])
}

fn service(child_meta: &ChildMeta, config: &DnsConfig) -> Child {
    let ports = vec![
        pod::service_port("udp", Protocol::Udp, SERVICE_PORT, Some(CONTAINER_PORT.into())),
        pod::service_port("tcp", Protocol::Tcp, SERVICE_PORT, Some(CONTAINER_PORT.into())),
    ];
    let mut spec = pod::service(None, Some(pod_labels()), ports);
    // A deleted Service comes back at its address. If that is taken by now, the failure clears it from the status.
    spec.cluster_ip = config.cluster_ip().or(ip_in_status(config)).map(Into::into);
    child_meta.child(Kind::SERVICE, NAME).spec(spec).immutable(&["clusterIP"])
}

fn ip_in_status(config: &DnsConfig) -> Option<&str> {
    let nameserver = config.status.as_ref()?.nameserver.as_ref()?;
    nameserver.ip.as_deref()
}

fn deployment(child_meta: &ChildMeta, config: &DnsConfig) -> Child {
    let spec = DeploymentSpec {
        replicas: Some(config.replicas()),
        revision_history_limit: Some(5),
        strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
        selector: pod::selector(pod_labels()),
        template: pod_template(config),
        ..Default::default()
    };
    let placement = json!({ "template": { "spec": config.spec.nameserver.pod.clone().unwrap_or_default() } });
    child_meta.child(Kind::DEPLOYMENT, NAME).spec(spec).spec(placement).immutable(&["selector"])
}

fn pod_template(config: &DnsConfig) -> PodTemplateSpec {
    let tcp = pod::tcp_port("tcp", CONTAINER_PORT);
    let udp = ContainerPort { protocol: Some("UDP".into()), ..pod::tcp_port("udp", CONTAINER_PORT) };
    let mount = VolumeMount { name: RECORDS.into(), mount_path: "/config".into(), ..Default::default() };
    let container = Container {
        name: NAME.into(),
        image: Some(config.image()),
        image_pull_policy: Some("IfNotPresent".into()),
        ports: Some(vec![tcp, udp]),
        volume_mounts: Some(vec![mount]),
        ..Default::default()
    };

    let config_map = ConfigMapVolumeSource { name: RECORDS.into(), ..Default::default() };
    let volume = Volume { name: RECORDS.into(), config_map: Some(config_map), ..Default::default() };
    PodTemplateSpec {
        metadata: Some(ObjectMeta { labels: Some(pod_labels()), ..Default::default() }),
        spec: Some(PodSpec {
            service_account_name: Some(NAME.into()),
            containers: vec![container],
            volumes: Some(vec![volume]),
            ..Default::default()
        }),
    }
}

/// A warning if the spec asks for another address than the Service has. Moving it unasked would break cluster DNS.
fn cluster_ip_warning(view: &View, config: &Cached<DnsConfig>) -> Option<Step> {
    let wanted = config.cluster_ip()?;
    let service = view.local::<Service>(NAME)?;
    let actual = &service.spec.cluster_ip;
    if actual.parse::<IpAddr>() == wanted.parse() {
        return None;
    }

    let namespace = &view.settings.namespace;
    let message = format_args!(
        "spec.nameserver.service.clusterIP: the nameserver stays at {actual}; to move it to {wanted}, run \
         `kubectl -n {namespace} delete service {NAME}`"
    );
    Some(Step::Warn(config.object.clone(), warning("ClusterIPNotChanged", message)))
}

/// Whether the object is a Pod of the nameserver's Deployment. Those carry none of the labels that name a parent.
pub fn is_nameserver_pod(object: &Object) -> bool {
    if object.kind != Kind::POD || object.meta.label("app") != Some(NAME) {
        return false;
    }
    let Some(replica_set) = object.meta.controller() else { return false };
    replica_set.name.rsplit_once('-').is_some_and(|(deployment, _hash)| deployment == NAME)
}
