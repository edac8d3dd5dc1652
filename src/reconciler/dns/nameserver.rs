//! The children of a DNSConfig.

use serde_json::json;
use tailkeeper_api::{DnsConfig, Service};

use crate::cache::{Cached, Meta, View};
use crate::cluster::Kind;
use crate::labels::{self, FINALIZER};
use crate::problem::Problem;
use crate::reconciler::{Blueprint, Child, Family, Parent, Plan, Step};
use crate::writer::Notice;

pub const NAME: &str = "nameserver";
pub const RECORDS: &str = "dnsrecords";
pub const CHILDREN: [(Kind, &str); 4] =
    [(Kind::Service, NAME), (Kind::ConfigMap, RECORDS), (Kind::ServiceAccount, NAME), (Kind::Deployment, NAME)];
const PORT: u16 = 1053;

impl Parent for DnsConfig {
    fn blueprint(view: &View, config: &Cached<Self>) -> Result<Blueprint, Problem> {
        super::resolve(view, &config.object)?;
        let mut labels = labels::children_of(NAME, config.name());
        labels.extend(labels::from([
            (labels::PARENT_NAMESPACE, &view.settings.namespace),
            ("app.kubernetes.io/name", "tailscale"),
            ("app.kubernetes.io/component", NAME),
        ]));
        let family = Family::owned_by(&config.object, labels);
        let children = vec![
            family.child(Kind::ServiceAccount, NAME),
            family.child(Kind::ConfigMap, RECORDS),
            service(&family, config),
            deployment(&family, config),
        ];
        Ok(Blueprint { finalizers: vec![FINALIZER], children, fleet: None, extra: Plan::of(other_ip(view, config)) })
    }
}

fn service(family: &Family, config: &DnsConfig) -> Child {
    // A deleted Service comes back at its address. If that is taken by now, the failure clears it from the status.
    let former = config.status.as_ref().and_then(|status| status.nameserver.as_ref()?.ip.as_deref());
    let port = |name, protocol| json!({ "name": name, "protocol": protocol, "port": 53, "targetPort": PORT });
    family
        .child(Kind::Service, NAME)
        .with(json!({ "spec": { "selector": { "app": NAME }, "ports": [port("udp", "UDP"), port("tcp", "TCP")] } }))
        .initially(json!({ "spec": { "clusterIP": config.cluster_ip().or(former) } }))
}

fn deployment(family: &Family, config: &DnsConfig) -> Child {
    let port = |name, protocol| json!({ "name": name, "protocol": protocol, "containerPort": PORT });
    let pod = json!({
        "serviceAccountName": NAME,
        "containers": [{
            "name": NAME,
            "image": config.image(),
            "imagePullPolicy": "IfNotPresent",
            "ports": [port("tcp", "TCP"), port("udp", "UDP")],
            "volumeMounts": [{ "name": RECORDS, "mountPath": "/config" }],
        }],
        "volumes": [{ "name": RECORDS, "configMap": { "name": RECORDS } }],
    });
    let placement = config.spec.nameserver.pod.clone().unwrap_or_default();
    family
        .child(Kind::Deployment, NAME)
        .with(json!({ "spec": {
            "replicas": config.replicas(),
            "revisionHistoryLimit": 5,
            "strategy": { "type": "Recreate" },
            "template": { "metadata": { "labels": { "app": NAME } }, "spec": pod },
        } }))
        .with(json!({ "spec": { "template": { "spec": placement } } }))
        .initially(json!({ "spec": { "selector": { "matchLabels": { "app": NAME } } } }))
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
        .then(|| Step::Notify { about: config.object.clone(), notice: Notice::new("ClusterIPNotChanged", message) })
}

/// Nameserver Pods carry none of the labels that name a parent.
pub fn is_nameserver_pod(pod: &Meta) -> bool {
    let deployment = pod.controller().and_then(|replica_set| Some(replica_set.name.rsplit_once('-')?.0));
    pod.label("app") == Some(NAME) && deployment == Some(NAME)
}
