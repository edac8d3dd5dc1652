//! PeerRelay.

use std::{collections::HashSet, net::SocketAddr, sync::Arc};

use tailkeeper_api::{PeerRelay, PeerRelayService};

use super::{Review, names, references::ClassUse};
use crate::{FieldPath, RuleId, finding::quote};

const ANNOTATIONS: &str = "spec.service.annotations";
const FAMILIES: &str = "spec.service.ipFamilies";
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
    if let Some(service) = &spec.service {
        port_and_families(review, service, old.and_then(|old| old.spec.service.as_ref()));
    }
    static_endpoints(review, &spec.static_endpoints);
    elastic_ips(review, relay);
}

fn port_and_families(review: &mut Review, service: &PeerRelayService, old: Option<&PeerRelayService>) {
    if let Some(port) = service.port.filter(|port| !(1..=65535).contains(port)) {
        let problem = format!("{port} is not a port");
        review.report_with_fix(
            RuleId::PeerRelayServiceInvalid,
            "spec.service.port",
            problem,
            "use one from 1 to 65535",
        );
    }
    let families = &service.ip_families;
    if families.len() > 2 || matches!(families[..], [first, second] if first == second) {
        review.report_with_fix(RuleId::PeerRelayServiceInvalid, FAMILIES, "repeats a family", "list each family once");
    } else if families.len() == 2 && !service.is_dual_stack() {
        let fix = "set ipFamilyPolicy to PreferDualStack or RequireDualStack, or list one family";
        review.report_with_fix(
            RuleId::PeerRelayServiceInvalid,
            FAMILIES,
            "lists two families for a single-stack Service",
            fix,
        );
    }
    if families.first().zip(old.and_then(|old| old.ip_families.first())).is_some_and(|(new, old)| new != old) {
        review.report(
            RuleId::PeerRelayPrimaryFamily,
            FAMILIES,
            "the first family of an existing Service cannot change",
        );
    }
}

fn static_endpoints(review: &mut Review, endpoints: &[String]) {
    let mut seen = HashSet::new();
    for (i, text) in endpoints.iter().enumerate() {
        let (rule, problem) = match text.parse::<SocketAddr>() {
            Err(_) => (RuleId::PeerRelayEndpointInvalid, "is not an IP address and a port"),
            Ok(endpoint) if endpoint.port() == 0 => (RuleId::PeerRelayEndpointInvalid, "has port 0"),
            Ok(endpoint) if endpoint.ip().is_unspecified() || text.contains('%') => {
                (RuleId::PeerRelayEndpointInvalid, "has no address that a peer can reach")
            }
            Ok(endpoint) if !seen.insert(endpoint.ip()) => {
                (RuleId::PeerRelayEndpointDuplicate, "repeats the address of an earlier entry")
            }
            Ok(_) => continue,
        };
        review.report(rule, FieldPath::new("spec.staticEndpoints").index(i), format!("{} {problem}", quote(text)));
    }
}

fn load_balancer(review: &mut Review, relay: &PeerRelay) {
    let Some(service) = &relay.spec.service else { return };
    review.annotation_map(ANNOTATIONS.into(), &service.annotations);
    for (key, value) in &service.annotations {
        let Some(name) = key.strip_prefix("service.beta.kubernetes.io/") else { continue };
        if asks_for_internal(name, value) {
            let problem = format!("{key} asks for an internal load balancer, and a relay's is always public");
            review.report(RuleId::PeerRelayInternal, ANNOTATIONS, problem);
        } else if let Some((_, forced)) =
            PeerRelay::FORCED_ANNOTATIONS.iter().find(|(forced_name, forced)| *forced_name == name && forced != value)
        {
            review.report(RuleId::ValueOverridden, ANNOTATIONS, format!("the operator always sets {key} to {forced}"));
        } else if relay.spec.aws.is_some() && SET_FROM_SPEC_AWS.contains(&name) {
            review.report(RuleId::ValueOverridden, ANNOTATIONS, format!("the operator sets {key} from spec.aws"));
        }
    }
}

fn elastic_ips(review: &mut Review, relay: &PeerRelay) {
    let Some(aws) = &relay.spec.aws else { return };
    if usize::try_from(relay.replicas()).is_ok_and(|replicas| replicas > aws.elastic_ips.len()) {
        review.report(RuleId::PeerRelayEipCount, "spec", "each replica needs an Elastic IP of its own");
    }
    let mut seen = HashSet::new();
    for (i, entry) in aws.elastic_ips.iter().enumerate().filter(|(_, entry)| !seen.insert(&entry.allocation_id)) {
        let field = FieldPath::new("spec.aws.elasticIPs").index(i).field("allocationID");
        review.report(
            RuleId::PeerRelayEipDuplicate,
            field,
            format!("{} is in an earlier entry", quote(&entry.allocation_id)),
        );
    }
}

/// The operator's own annotations would outweigh these.
fn asks_for_internal(name: &str, value: &str) -> bool {
    match name {
        "aws-load-balancer-scheme" => value.eq_ignore_ascii_case("internal"),
        // An old spelling of true is `0.0.0.0/0`.
        "aws-load-balancer-internal" | "azure-load-balancer-internal" => {
            !value.is_empty() && !value.eq_ignore_ascii_case("false")
        }
        _ => false,
    }
}
