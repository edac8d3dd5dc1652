//! Service.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::{
    Protocol, ProxyGroupType, Service, ServiceMode, ServiceType, Target,
    annotations::{
        EXPOSE, HOSTNAME, OLD_TAILNET_IP, PROXY_CLASS, PROXY_GROUP, PROXY_PROTOCOL, TAGS, TAILNET_FQDN, TAILNET_IP,
    },
    is_tailnet_address,
};

use super::{Review, annotations::Reader, names, syntax};
use crate::{FieldPath, RuleId, finding::quote};

// An exposed Service reads no target, but `service-expose-and-target` says so better.
const EGRESS: Reader =
    Reader::new("an egress Service", &[EXPOSE, HOSTNAME, TAGS, PROXY_CLASS, TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN]);
const EXPOSED: Reader = Reader::new(
    "a Service without a ProxyGroup",
    &[EXPOSE, HOSTNAME, TAGS, PROXY_CLASS, PROXY_PROTOCOL, TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN],
);
const GROUP_INGRESS: Reader = Reader::new(
    "a Service exposed on a ProxyGroup",
    &[EXPOSE, HOSTNAME, TAGS, PROXY_GROUP, PROXY_PROTOCOL, TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN],
);
const GROUP_EGRESS: Reader =
    Reader::new("an egress Service on a ProxyGroup", &[EXPOSE, HOSTNAME, PROXY_GROUP, TAILNET_IP, TAILNET_FQDN]);
const UNSERVED: Reader = Reader::new(
    "a Service",
    &[EXPOSE, HOSTNAME, TAGS, PROXY_CLASS, PROXY_GROUP, TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN],
);
const NOT_OURS: Reader = Reader {
    description: "a Service that is not exposed and has no tailnet target",
    reads: &[EXPOSE],
    fix: "expose the Service or give it a target, or remove the annotation",
};

pub fn check(review: &mut Review, service: &Service, old: Option<&Arc<Service>>) {
    let (metadata, default_load_balancer) = (&service.metadata, review.settings.default_load_balancer);
    let mode = service.mode(default_load_balancer);
    let default_class = review.settings.default_proxy_class.as_deref();
    policy(review, service, mode);
    let reader = match mode {
        ServiceMode::NotOurs if metadata.is_managed() => return,
        ServiceMode::NotOurs => return review.annotations(metadata.annotations.iter(), &NOT_OURS),
        ServiceMode::Unserved => {
            unserved(review, service);
            &UNSERVED
        }
        ServiceMode::ExposeIp | ServiceMode::ExposeName => {
            review.standalone_class(metadata, true);
            &EXPOSED
        }
        ServiceMode::Egress(target) => {
            review.standalone_class(metadata, false);
            routed_target(review, target, metadata.proxy_class(default_class), RuleId::ServiceTargetRoutes.fix());
            standalone_egress(review, service);
            &EGRESS
        }
        ServiceMode::GroupIngress { group } => {
            review.ingress_group(metadata, group);
            &GROUP_INGRESS
        }
        ServiceMode::GroupEgress { group, target } => {
            if let Some(group) = review.proxy_group(group, ProxyGroupType::Egress) {
                let fix = "use a ProxyGroup whose ProxyClass has tailscale.acceptRoutes: true";
                routed_target(review, target, group.proxy_class().or(default_class), fix);
            }
            group_egress(review, service);
            &GROUP_EGRESS
        }
    };
    review.annotations(metadata.annotations.iter(), reader);
    let old = old.filter(|old| mode.is_standalone() && old.mode(default_load_balancer).is_standalone());
    review.tags_annotation(metadata, old.map(|old| &old.metadata));
    if service.is_headless() {
        review.report(RuleId::ServiceHeadless, "spec.clusterIP", "is None, and a headless Service cannot be proxied");
    }
    if service.is_load_balancer(default_load_balancer) {
        review.source_ranges(service);
    }
    targets(review, service, mode);
    let source = metadata.annotations.get(HOSTNAME).map_or(names::NAME.into(), |_| FieldPath::annotation(HOSTNAME));
    review.hostname(RuleId::ServiceHostnameInvalid, &source, &service.hostname());
    review.contested_claims(&source);
}

/// A Service answers to the list for what it asks, and also to the list for what it would get.
fn policy(review: &mut Review, service: &Service, mode: ServiceMode) {
    let asks_for_ingress = service.is_exposed(review.settings.default_load_balancer)
        || service.spec.load_balancer_class.as_deref() == Some(Service::LOAD_BALANCER_CLASS);
    if asks_for_ingress {
        review.permitted_group(&service.metadata, ProxyGroupType::Ingress);
    }
    if !asks_for_ingress || matches!(mode, ServiceMode::GroupEgress { .. }) {
        review.permitted_group(&service.metadata, ProxyGroupType::Egress);
    }
}

fn unserved(review: &mut Review, service: &Service) {
    let (problem, or) = if service.metadata.proxy_group().is_none() {
        ("is empty, which rules out both a ProxyGroup and a standalone proxy", "name a ProxyGroup")
    } else if service.is_exposed(review.settings.default_load_balancer) {
        ("names a ProxyGroup, which cannot expose an ExternalName Service", "use a Service with a cluster IP")
    } else {
        ("names a ProxyGroup, which does not read the former target annotation", "use tailscale.com/tailnet-ip")
    };
    let fix = format!("{}, or {or}", RuleId::ServiceProxyGroupUnserved.fix());
    review.report_with_fix(RuleId::ServiceProxyGroupUnserved, FieldPath::annotation(PROXY_GROUP), problem, fix);
}

fn targets(review: &mut Review, service: &Service, mode: ServiceMode) {
    let annotations = &service.metadata.annotations;
    let (ip, fqdn) = (annotations.non_empty(TAILNET_IP), annotations.non_empty(TAILNET_FQDN));
    if ip.is_some() && fqdn.is_some() {
        review.report(
            RuleId::ServiceTwoTargets,
            FieldPath::annotation(TAILNET_FQDN),
            format!("is set along with {TAILNET_IP}"),
        );
    }
    if let Some(name) = fqdn.filter(|name| !syntax::is_magic_dns_name(name)) {
        let problem = format!("{} is not a full MagicDNS name", quote(name));
        let field = FieldPath::annotation(TAILNET_FQDN);
        if name.parse::<IpAddr>().is_ok() {
            review.report_with_fix(
                RuleId::ServiceTargetFqdn,
                field,
                problem,
                format!("this is an address, so use {TAILNET_IP}"),
            );
        } else if name.trim_end_matches('.').ends_with(".ts.net") || !is_self_hosted(review, mode) {
            review.report(RuleId::ServiceTargetFqdn, field, problem);
        } else if !syntax::is_qualified_name(name) {
            let fix = "write it as the device's name, a dot, and the MagicDNS domain of your control server";
            review.report_with_fix(RuleId::ServiceTargetFqdn, field, problem, fix);
        }
    }
    let ip_key = if ip.is_none() && matches!(mode, ServiceMode::Egress(_)) { OLD_TAILNET_IP } else { TAILNET_IP };
    if let Some(address) = annotations.non_empty(ip_key).filter(|address| address.parse::<IpAddr>().is_err()) {
        let fix = match syntax::is_qualified_name(address) && address.ends_with(|c: char| c.is_alphabetic() || c == '.')
        {
            true if syntax::is_magic_dns_name(address) => format!("this is a MagicDNS name; use {TAILNET_FQDN}"),
            true => format!("give an address, or a MagicDNS name in {TAILNET_FQDN}"),
            false => RuleId::ServiceTargetIp.fix().into(),
        };
        let problem = format!("{} is not an IP address", quote(address));
        review.report_with_fix(RuleId::ServiceTargetIp, FieldPath::annotation(ip_key), problem, fix);
    }
    let target =
        [TAILNET_IP, TAILNET_FQDN, OLD_TAILNET_IP].into_iter().find(|key| annotations.non_empty(key).is_some());
    if let Some(key) = target.filter(|_| service.is_exposed(review.settings.default_load_balancer)) {
        let (problem, fix) = match mode {
            ServiceMode::GroupEgress { .. } => {
                ("makes this an egress Service, so it is not exposed", RuleId::ServiceExposeAndTarget.fix())
            }
            _ => (
                "is ignored, because the Service is exposed",
                "remove it: it cannot choose this Service's address, and egress needs a Service of its own",
            ),
        };
        review.report_with_fix(RuleId::ServiceExposeAndTarget, FieldPath::annotation(key), problem, fix);
    }
}

/// `class` is that of the proxies. One that does not exist yet may turn out to accept routes.
fn routed_target(review: &mut Review, target: Target, class: Option<&str>, fix: &str) {
    let Target::Ip(text) = target else { return };
    let is_behind_router = text.parse().is_ok_and(|address| !is_tailnet_address(address));
    let accepts = |name| review.lookup.proxy_class(name).is_none_or(|class| class.accepts_routes());
    if is_behind_router && !class.is_some_and(accepts) {
        let key = if review.resource.annotation(TAILNET_IP) == Some(text) { TAILNET_IP } else { OLD_TAILNET_IP };
        let problem = format!("{} is no device's address, and the proxy accepts no subnet routes", quote(text));
        review.report_with_fix(RuleId::ServiceTargetRoutes, FieldPath::annotation(key), problem, fix);
    }
}

/// Whether the Service's proxies log in to another control server than Tailscale's.
fn is_self_hosted(review: &Review, mode: ServiceMode) -> bool {
    let group = if let ServiceMode::GroupEgress { group, .. } = mode { review.lookup.proxy_group(group) } else { None };
    let tailnet = group.and_then(|group| review.lookup.tailnet(group.spec.tailnet.as_deref()?));
    syntax::is_self_hosted(tailnet.as_ref().map_or(review.lookup.login_url(), |tailnet| tailnet.login_url()))
}

fn standalone_egress(review: &mut Review, service: &Service) {
    if service.metadata.annotations.get(OLD_TAILNET_IP).is_some() {
        review.report(RuleId::ServiceTargetOldName, FieldPath::annotation(OLD_TAILNET_IP), "has been renamed");
    }
    if service.spec.type_ != ServiceType::ExternalName {
        review.report(
            RuleId::ServiceEgressRewritten,
            "spec.type",
            "will be changed to ExternalName, and the selector removed",
        );
    }
}

fn group_egress(review: &mut Review, service: &Service) {
    if service.spec.type_ != ServiceType::ExternalName {
        review.report(RuleId::ServiceEgressType, "spec.type", "must be ExternalName for egress on a ProxyGroup");
    }
    if service.spec.ports.is_empty() {
        review.report(RuleId::ServiceEgressNoPorts, "spec.ports", "is empty, so the ProxyGroup has nothing to forward");
    }
    for (i, port) in service.spec.ports.iter().enumerate() {
        let field = |name| FieldPath::new("spec.ports").index(i).field(name);
        if port.name == Service::HEALTH_PORT_NAME {
            review.report(RuleId::ServiceEgressPortName, field("name"), "is the name of a port that the operator adds");
        }
        let is_redirected = match &port.target_port {
            Some(IntOrString::Int(number)) => ![0, port.port].contains(number),
            Some(IntOrString::String(name)) => !name.is_empty(),
            None => false,
        };
        if is_redirected {
            let problem = format!("is ignored, so traffic reaches the target on port {}", port.port);
            review.report(RuleId::ServiceEgressPortIgnored, field("targetPort"), problem);
        }
        if port.protocol == Protocol::Sctp {
            let problem = "is SCTP, which fails where proxies use nftables";
            review.report_with_fix(RuleId::ServiceEgressPortIgnored, field("protocol"), problem, "use TCP or UDP");
        }
    }
}
