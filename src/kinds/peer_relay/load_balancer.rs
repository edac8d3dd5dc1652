//! The LoadBalancer Service of one relay.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use tailkeeper_api::{IpFamily, IpFamilyPolicy, PeerRelay, PeerRelayService, Protocol};
use tailkeeper_engine::{Cached, Child, Kind, Labels};

use crate::base::labels::{self, POD_NAME};
use crate::cache::View;
use crate::workload::pod;

const PREFIX: &str = "service.beta.kubernetes.io/";

/// Makes `blank`, which is named after the replica, its load balancer.
pub fn service(view: &View, relay: &Cached<PeerRelay>, ordinal: u32, blank: Child) -> Child {
    let name = blank.name.clone();
    let metadata = ObjectMeta { annotations: Some(annotations(relay, ordinal)), ..Default::default() };
    let port = relay.port();
    let ports = vec![pod::service_port("peerrelay", Protocol::Udp, port, Some(port.into()))];
    let spec = pod::service(Some("LoadBalancer"), Some(labels::from([(POD_NAME, &name)])), ports);
    let mut service = blank.metadata(metadata).spec(spec);
    if let Some(settings) = &relay.spec.service {
        service = service.spec(families(view, settings, &name));
    }
    // A load balancer costs money, so it goes even if someone strips the parent's finalizer.
    service.initially(json!({ "metadata": { "ownerReferences": [relay.object.as_owner()] } }))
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

/// Our defaults, then the user's, then those that a relay cannot work without. A later one wins.
fn annotations(relay: &PeerRelay, ordinal: u32) -> Labels {
    let mut annotations = Labels::new();
    let set = |annotations: &mut Labels, name: &str, value: &str| {
        annotations.insert(format!("{PREFIX}{name}"), value.to_owned());
    };
    set(&mut annotations, "aws-load-balancer-attributes", "load_balancing.cross_zone.enabled=true");
    set(&mut annotations, PeerRelay::ADDRESS_TYPE, "ipv4");
    // AWS refuses a UDP listener on a dual-stack load balancer without it.
    if is_dual_stack_on_aws(relay) {
        set(&mut annotations, "aws-load-balancer-enable-prefix-for-ipv6-source-nat", "on");
    }
    if let Some(service) = &relay.spec.service {
        annotations.extend(service.annotations.clone());
    }
    for (name, value) in PeerRelay::FORCED_ANNOTATIONS {
        set(&mut annotations, name, value);
    }
    if let Some(elastic_ip) = relay.spec.aws.as_ref().and_then(|aws| aws.elastic_ips.get(ordinal as usize)) {
        set(&mut annotations, "aws-load-balancer-eip-allocations", &elastic_ip.allocation_id);
        set(&mut annotations, "aws-load-balancer-subnets", &elastic_ip.subnet_id);
    }
    annotations
}
