//! The LoadBalancer Service of one relay.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;
use tailkeeper_api::{PeerRelay, Protocol};

use super::plan::{PORT, Relay, workload_name};
use crate::model::labels::POD_NAME;
use crate::model::*;

pub fn service(relay: &Relay, ordinal: u32) -> Child {
    let name = replica_name(&workload_name(&relay.resource), ordinal);
    let metadata = ObjectMeta { annotations: Some(annotations(&relay.resource, ordinal)), ..Default::default() };
    let ports = vec![pod::service_port("peerrelay", Protocol::Udp, PORT, Some(PORT.into()))];
    let spec = pod::service(Some("LoadBalancer"), Some(labels::from([(POD_NAME, &name)])), ports);
    let service = relay.replica_child(Kind::SERVICE, &name, ordinal).metadata(metadata).spec(spec);
    // A load balancer costs money, so it goes even if someone strips the parent's finalizer.
    service.initially(json!({ "metadata": { "ownerReferences": [relay.resource.object.as_owner()] } }))
}

fn annotations(relay: &PeerRelay, ordinal: u32) -> Labels {
    let cloud = |(name, value): (&str, &str)| (format!("service.beta.kubernetes.io/{name}"), value.to_owned());
    let default = ("aws-load-balancer-attributes", "load_balancing.cross_zone.enabled=true");
    let users = relay.spec.service.iter().flat_map(|service| service.annotations.clone());
    let elastic_ip = relay.spec.aws.as_ref().and_then(|aws| aws.elastic_ips.get(ordinal as usize));
    let pinned = elastic_ip.into_iter().flat_map(|address| {
        [
            ("aws-load-balancer-eip-allocations", address.allocation_id.as_str()),
            ("aws-load-balancer-subnets", address.subnet_id.as_str()),
        ]
    });
    let forced = PeerRelay::FORCED_ANNOTATIONS.into_iter().chain(pinned).map(cloud);
    [cloud(default)].into_iter().chain(users).chain(forced).collect()
}
