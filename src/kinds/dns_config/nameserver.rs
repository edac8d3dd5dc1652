//! The children of a DNSConfig.

use k8s_openapi::api::apps::v1::{DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, Container, ContainerPort, PodSpec, PodTemplateSpec, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;
use tailkeeper_api::{DnsConfig, Protocol, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Labels, Object};

use super::plan::resolve;
use crate::apply::{Plan, Step};
use crate::base::labels::{self, FINALIZER};
use crate::base::{Problem, warning};
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::workload::{Inputs, pod};

pub const NAME: &str = "nameserver";
pub const RECORDS: &str = "dnsrecords";
pub const CHILDREN: [(Kind, &str); 4] =
    [(Kind::SERVICE, NAME), (Kind::CONFIG_MAP, RECORDS), (Kind::SERVICE_ACCOUNT, NAME), (Kind::DEPLOYMENT, NAME)];
const PORT: u16 = 1053;

impl Parent for DnsConfig {
    fn desired_state(view: &View, config: &Cached<Self>) -> Result<DesiredState, Problem> {
        resolve(view, &config.object)?;
        let mut labels = labels::children_of(NAME, config.name());
        labels.extend(labels::from([
            (labels::PARENT_NAMESPACE, &view.settings.namespace),
            ("app.kubernetes.io/name", "tailscale"),
            ("app.kubernetes.io/component", NAME),
        ]));
        let child_meta = ChildMeta::owned_by(&config.object, labels);
        let children = vec![
            child_meta.child(Kind::SERVICE_ACCOUNT, NAME),
            child_meta.child(Kind::CONFIG_MAP, RECORDS),
            service(&child_meta, config),
            deployment(&child_meta, config),
        ];
        let template_inputs =
            Inputs::default().with("spec", config.object.json()["spec"].take()).with_named_image(Some(&config.image()));
        let extra = Plan::of(other_ip(view, config));
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: None, extra })
    }
}

fn service(child_meta: &ChildMeta, config: &DnsConfig) -> Child {
    // A deleted Service comes back at its address. If that is taken by now, the failure clears it from the status.
    let former = config.status.as_ref().and_then(|status| status.nameserver.as_ref()?.ip.as_deref());
    let port = |name, protocol| pod::service_port(name, protocol, 53, Some(PORT.into()));
    let mut spec = pod::service(None, Some(pod_labels()), vec![port("udp", Protocol::Udp), port("tcp", Protocol::Tcp)]);
    spec.cluster_ip = config.cluster_ip().or(former).map(Into::into);
    child_meta.child(Kind::SERVICE, NAME).spec(spec).immutable(&["clusterIP"])
}

fn pod_labels() -> Labels {
    labels::from([("app", NAME)])
}

fn deployment(child_meta: &ChildMeta, config: &DnsConfig) -> Child {
    let udp = ContainerPort { protocol: Some("UDP".into()), ..pod::tcp_port("udp", PORT) };
    let main = Container {
        name: NAME.into(),
        image: Some(config.image()),
        image_pull_policy: Some("IfNotPresent".into()),
        ports: Some(vec![pod::tcp_port("tcp", PORT), udp]),
        volume_mounts: Some(vec![VolumeMount {
            name: RECORDS.into(),
            mount_path: "/config".into(),
            ..Default::default()
        }]),
        ..Default::default()
    };
    let config_map = Some(ConfigMapVolumeSource { name: RECORDS.into(), ..Default::default() });
    let pod = PodSpec {
        service_account_name: Some(NAME.into()),
        containers: vec![main],
        volumes: Some(vec![Volume { name: RECORDS.into(), config_map, ..Default::default() }]),
        ..Default::default()
    };
    let metadata = Some(ObjectMeta { labels: Some(pod_labels()), ..Default::default() });
    let spec = DeploymentSpec {
        replicas: Some(config.replicas()),
        revision_history_limit: Some(5),
        strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
        selector: pod::selector(pod_labels()),
        template: PodTemplateSpec { metadata, spec: Some(pod) },
        ..Default::default()
    };
    let placement = json!({ "template": { "spec": config.spec.nameserver.pod.clone().unwrap_or_default() } });
    child_meta.child(Kind::DEPLOYMENT, NAME).spec(spec).spec(placement).immutable(&["selector"])
}

/// A warning if the spec asks for another address than the Service has. Moving it unasked would break cluster DNS.
fn other_ip(view: &View, config: &Cached<DnsConfig>) -> Option<Step> {
    let (wanted, service) = (config.cluster_ip()?, view.local::<Service>(NAME)?);
    let (actual, namespace) = (&service.spec.cluster_ip, &view.settings.namespace);
    let message = format_args!(
        "spec.nameserver.service.clusterIP: the nameserver stays at {actual}; to move it to {wanted}, run \
         `kubectl -n {namespace} delete service {NAME}`"
    );
    (actual.parse::<std::net::IpAddr>() != wanted.parse())
        .then(|| Step::Warn(config.object.clone(), warning("ClusterIPNotChanged", message)))
}

/// Nameserver Pods carry none of the labels that name a parent.
pub fn is_nameserver_pod(Object { kind, meta: pod, .. }: &Object) -> bool {
    let deployment = pod.controller().and_then(|replica_set| Some(replica_set.name.rsplit_once('-')?.0));
    *kind == Kind::POD && pod.label("app") == Some(NAME) && deployment == Some(NAME)
}
