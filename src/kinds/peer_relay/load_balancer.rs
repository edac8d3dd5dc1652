//! The LoadBalancer Service of one relay.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use tailkeeper_api::{IpFamily, IpFamilyPolicy, PeerRelay, PeerRelayService, Protocol};
use tailkeeper_engine::{Child, Kind, Labels};

use super::plan::{Relay, workload_name};
use crate::base::labels::{self, POD_NAME};
use crate::base::replica_name;
use crate::cache::View;
use crate::workload::pod;

const PREFIX: &str = "service.beta.kubernetes.io/";

pub fn service(view: &View, relay: &Relay, ordinal: u32) -> Child {
    let name = replica_name(&workload_name(&relay.resource), ordinal);
    let metadata = ObjectMeta { annotations: Some(annotations(&relay.resource, ordinal)), ..Default::default() };
    let port = relay.resource.port();
    let ports = vec![pod::service_port("peerrelay", Protocol::Udp, port, Some(port.into()))];
    let spec = pod::service(Some("LoadBalancer"), Some(labels::from([(POD_NAME, &name)])), ports);
    let mut service = relay.replica_child(Kind::SERVICE, &name, ordinal).metadata(metadata).spec(spec);
    if let Some(settings) = &relay.resource.spec.service {
        service = service.spec(families(view, settings, &name));
    }
    // A load balancer costs money, so it goes even if someone strips the parent's finalizer.
    service.initially(json!({ "metadata": { "ownerReferences": [relay.resource.object.as_owner()] } }))
}

/// Only what the spec sets: the API server fills in the rest.
fn families(view: &View, settings: &PeerRelayService, name: &str) -> Value {
    let mut spec = json!({});
    if let Some(policy) = settings.ip_family_policy {
        spec["ipFamilyPolicy"] = json!(policy);
    }
    // The API server adds a dual-stack Service's second family, and refuses a write that takes it away.
    let is_completed = |only: IpFamily| {
        let live = view.object(Kind::SERVICE, &view.local_name(name)).map(|live| live.json()).unwrap_or_default();
        settings.ip_family_policy != Some(IpFamilyPolicy::SingleStack) && live["spec"]["ipFamilies"][0] == json!(only)
    };
    match settings.ip_families[..] {
        [] => {}
        [only] if is_completed(only) => {}
        _ => spec["ipFamilies"] = json!(settings.ip_families),
    }
    spec
}

fn is_dual_stack_on_aws(relay: &PeerRelay) -> bool {
    let asked =
        relay.spec.service.as_ref().and_then(|it| it.annotations.get(&format!("{PREFIX}{}", PeerRelay::ADDRESS_TYPE)));
    asked.is_some_and(|address_type| address_type == "dualstack")
}

/// Whether the load balancers are asked to take IPv6.
pub fn takes_ipv6(relay: &PeerRelay) -> bool {
    let has_family =
        |service: &PeerRelayService| service.is_dual_stack() || service.ip_families.contains(&IpFamily::V6);
    is_dual_stack_on_aws(relay) || relay.spec.service.as_ref().is_some_and(has_family)
}

fn annotations(relay: &PeerRelay, ordinal: u32) -> Labels {
    let cloud = |(name, value): (&str, &str)| (format!("{PREFIX}{name}"), value.to_owned());
    let defaults = [
        Some(("aws-load-balancer-attributes", "load_balancing.cross_zone.enabled=true")),
        Some((PeerRelay::ADDRESS_TYPE, "ipv4")),
        // AWS refuses a UDP listener on a dual-stack load balancer without it.
        is_dual_stack_on_aws(relay).then_some(("aws-load-balancer-enable-prefix-for-ipv6-source-nat", "on")),
    ];
    let users = relay.spec.service.iter().flat_map(|service| service.annotations.clone());
    let elastic_ip = relay.spec.aws.as_ref().and_then(|aws| aws.elastic_ips.get(ordinal as usize));
    let pinned = elastic_ip.into_iter().flat_map(|address| {
        [
            ("aws-load-balancer-eip-allocations", address.allocation_id.as_str()),
            ("aws-load-balancer-subnets", address.subnet_id.as_str()),
        ]
    });
    let forced = PeerRelay::FORCED_ANNOTATIONS.iter().copied().map(cloud).chain(pinned.map(cloud));
    defaults.into_iter().flatten().map(cloud).chain(users).chain(forced).collect()
}
