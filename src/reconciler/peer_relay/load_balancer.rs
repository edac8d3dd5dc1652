//! The LoadBalancer Service of one relay.

use serde_json::json;
use tailkeeper_api::PeerRelay;

use super::{PORT, Relay, replica_name};
use crate::cluster::Kind;
use crate::labels::{Labels, POD_NAME};
use crate::reconciler::Child;

pub fn service(relay: &Relay, ordinal: u32) -> Child {
    let name = replica_name(&relay.resource, ordinal);
    let service = relay.replica_child(Kind::Service, &name, ordinal).with(json!({
        "metadata": { "annotations": annotations(&relay.resource, ordinal) },
        "spec": {
            "type": "LoadBalancer",
            "selector": { POD_NAME: name },
            "ports": [{ "name": "peerrelay", "protocol": "UDP", "port": PORT, "targetPort": PORT }],
        },
    }));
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
