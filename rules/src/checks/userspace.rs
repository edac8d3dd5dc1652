//! Proxies with no privilege: where they can be asked for, and what they can forward.

use tailkeeper_api::annotations::{PROXY_PROTOCOL, USERSPACE};
use tailkeeper_api::{Protocol, ProxyGroupType, Service, ServiceMode};

use super::Review;
use crate::{FieldPath, Resource, RuleId, finding::quote};

/// How an exposed Service's proxies forward.
#[derive(Clone, Copy, PartialEq)]
enum Forwarding {
    Userspace,
    Kernel,
    /// Its group does not exist yet.
    Unknown,
}

pub(super) fn check(review: &mut Review) {
    let value = review.resource.annotation(USERSPACE);
    if let Some(value) = value.filter(|value| !["true", "false"].contains(value)) {
        let problem = format!("{} is not one of its values", quote(value));
        report(review, RuleId::UserspaceUnsupported, &problem, r#"use "true" or "false""#);
    }

    match review.resource {
        Resource::Service(service) => of_service(review, service),
        _ if value != Some("true") => {}
        Resource::ProxyGroup(group) if group.spec.type_ == ProxyGroupType::Egress => refuse_egress(review),
        Resource::ProxyGroup(_) => {}
        Resource::Ingress(ingress) if ingress.forwards_cluster_traffic() => {
            let problem = "is not supported for a proxy that forwards the cluster's traffic";
            report(review, RuleId::UserspaceUnsupported, problem, "remove one of the two annotations");
        }
        Resource::Ingress(ingress) if ingress.metadata.proxy_group().is_none() => {
            report(
                review,
                RuleId::AnnotationIgnored,
                "has no effect, as this proxy has no privilege anyway",
                "remove it",
            );
        }
        _ => {
            let fix = "put it on an ingress ProxyGroup, or on a Service with a proxy of its own";
            report(review, RuleId::AnnotationIgnored, "has no effect here", fix);
        }
    }
}

fn of_service(review: &mut Review, service: &Service) {
    let is_asked = service.metadata.asks_for_userspace();
    let forwarding = match service.mode(review.settings.default_load_balancer) {
        ServiceMode::NotOurs | ServiceMode::Unserved => return,
        ServiceMode::Egress(_) | ServiceMode::GroupEgress { .. } => {
            if is_asked {
                refuse_egress(review);
            }
            return;
        }
        ServiceMode::ExposeName if is_asked => {
            let fix = "expose a Service that has a cluster IP, or remove the annotation";
            return report(review, RuleId::UserspaceUnsupported, "is not supported for an ExternalName Service", fix);
        }
        ServiceMode::ExposeIp if is_asked => Forwarding::Userspace,
        ServiceMode::ExposeIp | ServiceMode::ExposeName => Forwarding::Kernel,
        ServiceMode::GroupIngress { group } => match review.lookup.proxy_group(group) {
            None => Forwarding::Unknown,
            Some(found) if found.is_userspace() => Forwarding::Userspace,
            Some(_) => {
                if is_asked {
                    let problem = format!("has no effect, as the Pods are those of ProxyGroup {}", quote(group));
                    report(review, RuleId::AnnotationIgnored, &problem, "put it on the ProxyGroup");
                }
                Forwarding::Kernel
            }
        },
    };

    if forwarding == Forwarding::Userspace {
        ports(review, service);
    }
    proxy_protocol(review, service, forwarding);
}

fn ports(review: &mut Review, service: &Service) {
    for (index, port) in service.spec.ports.iter().enumerate() {
        if port.protocol != Protocol::Tcp {
            let field = FieldPath::new("spec.ports").index(index).field("protocol");
            let (number, protocol) = (port.port, port.protocol.as_str());
            let problem = format!("port {number} is {protocol}, and a proxy in userspace mode forwards only TCP");
            review.report(RuleId::UserspaceNotTcp, field, problem);
        }
    }
}

/// A backend that expects the header would take a caller's own for it, so one that is not sent is no mere warning.
fn proxy_protocol(review: &mut Review, service: &Service, forwarding: Forwarding) {
    let field = FieldPath::annotation(PROXY_PROTOCOL);
    match service.metadata.proxy_protocol() {
        Err(value) => {
            let problem = format!("{} is no version of the PROXY protocol", quote(value));
            review.report_with_fix(RuleId::ServiceProxyProtocol, field, problem, r#"use "1" or "2""#);
        }
        Ok(Some(_)) if forwarding == Forwarding::Kernel => {
            review.report(RuleId::ServiceProxyProtocol, field, "is sent only by a proxy in userspace mode");
        }
        Ok(_) => {}
    }
}

fn refuse_egress(review: &mut Review) {
    report(
        review,
        RuleId::UserspaceUnsupported,
        "is not supported for egress proxies, which need kernel networking",
        "remove it",
    );
}

fn report(review: &mut Review, rule: RuleId, problem: &str, fix: &str) {
    review.report_with_fix(rule, FieldPath::annotation(USERSPACE), problem, fix);
}
