//! PeerRelay.

use std::{collections::HashSet, sync::Arc};

use tailkeeper_api::PeerRelay;

use super::{Review, names, references::ClassUse};
use crate::{FieldPath, RuleId::*, finding::quote};

const ANNOTATIONS: &str = "spec.service.annotations";
const SET_FROM_SPEC_AWS: [&str; 2] = ["aws-load-balancer-eip-allocations", "aws-load-balancer-subnets"];

pub fn check(review: &mut Review, relay: &PeerRelay, old: Option<&Arc<PeerRelay>>) {
    let spec = &relay.spec;
    review.stateful_set_name("peerrelay-", names::STATEFUL_SET_LENGTH);
    review.replicas("spec.replicas", relay.replicas());
    review.spec_tags(&spec.tags, old.map(|old| &old.spec.tags[..]));
    review.tailnet(spec.tailnet.as_deref(), old.map(|old| old.spec.tailnet.as_deref()));
    review.numbered_hostnames(relay.hostname_prefix(), spec.hostname_prefix.is_some(), relay.replicas());
    let uses = ClassUse { metrics: false, accept_routes: false };
    review.partly_used_class("spec.proxyClass".into(), relay.proxy_class(), uses);
    load_balancer(review, relay);
    elastic_ips(review, relay);
}

fn load_balancer(review: &mut Review, relay: &PeerRelay) {
    let Some(service) = &relay.spec.service else { return };
    review.annotation_map(ANNOTATIONS.into(), &service.annotations);
    for (key, value) in &service.annotations {
        let Some(name) = key.strip_prefix("service.beta.kubernetes.io/") else { continue };
        if let Some((_, forced)) =
            PeerRelay::FORCED_ANNOTATIONS.iter().find(|(forced_name, forced)| *forced_name == name && forced != value)
        {
            review.report(ValueOverridden, ANNOTATIONS, format!("the operator always sets {key} to {forced}"));
        } else if relay.spec.aws.is_some() && SET_FROM_SPEC_AWS.contains(&name) {
            review.report(ValueOverridden, ANNOTATIONS, format!("the operator sets {key} from spec.aws"));
        }
    }
}

fn elastic_ips(review: &mut Review, relay: &PeerRelay) {
    let Some(aws) = &relay.spec.aws else { return };
    if usize::try_from(relay.replicas()).is_ok_and(|replicas| replicas > aws.elastic_ips.len()) {
        review.report(PeerRelayEipCount, "spec", "each replica needs an Elastic IP of its own");
    }
    let mut seen = HashSet::new();
    for (i, entry) in aws.elastic_ips.iter().enumerate().filter(|(_, entry)| !seen.insert(&entry.allocation_id)) {
        let field = FieldPath::new("spec.aws.elasticIPs").index(i).field("allocationID");
        review.report(PeerRelayEipDuplicate, field, format!("{} is in an earlier entry", quote(&entry.allocation_id)));
    }
}
