//! Ingress.

use std::{collections::BTreeSet, sync::Arc};

use tailkeeper_api::{
    Ingress, IngressMode, KeptPath, Matching, PathFault, ProxyGroupType, ServiceBackend, ServicePort, ServiceType,
    annotations::{
        ACCEPT_APP_CAPS, FORWARD_CLUSTER_TRAFFIC, FUNNEL, HTTP_ENDPOINT, HTTP_REDIRECT, INGRESS_CLASS, PROXY_CLASS,
        PROXY_GROUP, Switch, TAGS,
    },
};

use super::{Review, annotations::Reader, names};
use crate::{FieldPath, RuleId, app_capabilities, finding::quote, gateway::OWN_DOMAINS, size};

const STANDALONE: Reader = Reader::new(
    "an Ingress without a ProxyGroup",
    &[TAGS, PROXY_GROUP, PROXY_CLASS, FUNNEL, FORWARD_CLUSTER_TRAFFIC, HTTP_REDIRECT, ACCEPT_APP_CAPS],
);
const ON_GROUP: Reader =
    Reader::new("an Ingress on a ProxyGroup", &[TAGS, PROXY_GROUP, HTTP_REDIRECT, HTTP_ENDPOINT, ACCEPT_APP_CAPS]);
const NOT_OURS: Reader = Reader {
    description: "an Ingress that is not of the operator's class",
    reads: &[],
    fix: "set spec.ingressClassName, or remove it",
};

pub fn check(review: &mut Review, ingress: &Ingress, old: Option<&Arc<Ingress>>) {
    let (metadata, class) = (&ingress.metadata, &review.settings.ingress_class);
    review.permitted_group(metadata, ProxyGroupType::Ingress);
    let source = if ingress.tls_host().is_some() { tls_host() } else { names::NAME.into() };
    let has_extra_hosts = ingress.spec.tls.len() > 1 || ingress.spec.tls.iter().any(|tls| tls.hosts.len() > 1);
    match ingress.mode(class) {
        IngressMode::NotOurs => return not_ours(review, ingress),
        IngressMode::Standalone => {
            let old = old.filter(|old| old.mode(class) == IngressMode::Standalone);
            review.annotations(metadata.annotations.iter(), &STANDALONE);
            review.tags_annotation(metadata, old.map(|old| &old.metadata));
            review.standalone_name();
            review.standalone_class(metadata, !ingress.forwards_cluster_traffic());
            review.hostname(RuleId::DeviceHostnameInvalid, &source, &ingress.hostname());
            if has_extra_hosts {
                review.report(
                    RuleId::IngressTlsExtraIgnored,
                    "spec.tls",
                    "has several entries or hosts, and only the first is served",
                );
            }
        }
        IngressMode::Group { group } => {
            review.annotations(metadata.annotations.iter(), &ON_GROUP);
            review.tags_annotation(metadata, None);
            review.name_length(names::LABEL_LENGTH);
            review.ingress_group(metadata, group);
            review.hostname(RuleId::IngressHostnameInvalid, &source, &ingress.hostname());
            if has_extra_hosts {
                let problem = "has several entries or hosts, but an Ingress on a ProxyGroup has one name";
                review.report(RuleId::IngressTlsSingleHost, "spec.tls", problem);
            }
            if ingress.http_endpoint() && metadata.is_on(Switch::HTTP_REDIRECT) {
                let problem = format!("has no effect, because {HTTP_ENDPOINT} serves port 80");
                review.report(RuleId::IngressHttpBoth, FieldPath::annotation(HTTP_REDIRECT), problem);
            }
        }
    }
    review.contested_claims(&source);
    if let Some(fault) = app_capabilities::fault(metadata) {
        review.report_with_fix(fault.rule, fault.field, fault.problem, fault.fix);
    }
    if let Some(too_large) = size::of_ingress(ingress, review.settings) {
        review.findings.push(too_large);
        // Funnel is closed on the word of these, so they are judged at any size.
        return review.foreign_annotations(ingress);
    }
    tls(review, ingress);
    review.foreign_annotations(ingress);
    let domain = likely_domain(ingress);
    let paths = ingress.kept_paths(domain);
    let has_backend = paths.iter().any(|path| path.backend.service.is_some());
    rules(review, ingress, domain, has_backend);
    if has_backend {
        served_paths(review, &metadata.namespace, &paths);
    }
}

/// The tailnet's domain is not known here, but only Tailscale's own have Tailscale Services.
fn likely_domain(ingress: &Ingress) -> Option<&str> {
    let kept = ingress.kept_rules(None);
    let mut domains = kept.into_iter().filter_map(|(_, rule)| Some(rule.host.split_once('.')?.1));
    domains.find(|domain| domain.ends_with(".ts.net")).or(Some(""))
}

pub(super) fn tls_host() -> FieldPath {
    FieldPath::new("spec.tls").index(0).field("hosts").index(0)
}

fn rule(index: usize) -> FieldPath {
    FieldPath::new("spec.rules").index(index)
}

fn not_ours(review: &mut Review, ingress: &Ingress) {
    let (metadata, class) = (&ingress.metadata, &review.settings.ingress_class);
    if metadata.is_managed() {
        return;
    }
    if ingress.spec.ingress_class_name.is_none() && metadata.annotations.get(INGRESS_CLASS) == Some(class) {
        let problem = format!("is not set, and the annotation {INGRESS_CLASS} is not read");
        review.report_with_fix(
            RuleId::IngressClassAnnotation,
            "spec.ingressClassName",
            problem,
            format!("set it to {class}"),
        );
    }
    review.annotations(metadata.annotations.iter(), &NOT_OURS);
}

fn tls(review: &mut Review, ingress: &Ingress) {
    for (i, _) in ingress.spec.tls.iter().enumerate().filter(|(_, tls)| !tls.secret_name.is_empty()) {
        let field = FieldPath::new("spec.tls").index(i).field("secretName");
        review.report(RuleId::IngressTlsSecretIgnored, field, "is never read, as the proxy gets its own certificate");
    }
    if let Some(host) = ingress.tls_host().filter(|host| !host.ends_with(".ts.net"))
        && crate::own_domain::of_ingress(ingress, review.lookup).is_none()
        && let Some((_, domain)) = host.split_once('.')
    {
        review.report(
            RuleId::IngressTlsDomainIgnored,
            tls_host(),
            format!("{} is replaced by the tailnet's domain", quote(domain)),
        );
    }
}

fn rules(review: &mut Review, ingress: &Ingress, domain: Option<&str>, has_backend: bool) {
    let on_group = ingress.metadata.proxy_group().is_some();
    let kept = ingress.kept_rules(domain);
    // On a group, the official operator skips a rule unless its host has the tailnet's domain, which is not known here.
    for (i, _) in kept.iter().filter(|(_, rule)| rule.http.is_none() && (!on_group || rule.host.is_empty())) {
        review.report(RuleId::IngressRuleNoHttp, rule(*i).field("http"), "is absent, so the rule serves nothing");
    }
    let all = ingress.spec.rules.iter().enumerate();
    let mut dropped = all.filter(|(i, _)| kept.binary_search_by_key(i, |(kept, _)| *kept).is_err());
    let host_fix = "remove the rule's host, or make it equal spec.tls[0].hosts[0]";
    let host_fix = |host: &str| {
        let is_own_domain = host.contains('.') && !host.ends_with(".ts.net");
        if is_own_domain { format!("{host_fix}; {OWN_DOMAINS}") } else { host_fix.to_owned() }
    };
    if has_backend {
        for (i, dropped) in dropped {
            let problem = format!("{} is not this Ingress's name, so the rule is dropped", quote(&dropped.host));
            review.report_with_fix(
                RuleId::IngressRuleHostIgnored,
                rule(i).field("host"),
                problem,
                host_fix(&dropped.host),
            );
        }
    } else if let Some((_, dropped)) = dropped.next() {
        let problem = format!("nothing is served, as the rule for the host {} is dropped", quote(&dropped.host));
        review.report_with_fix(RuleId::IngressNoBackend, "spec.rules", problem, host_fix(&dropped.host));
    } else {
        let field = if ingress.spec.rules.is_empty() { "spec.defaultBackend" } else { "spec.rules" };
        review.report(RuleId::IngressNoBackend, field, "nothing is served, as no backend is a Service");
    }
}

fn served_paths(review: &mut Review, namespace: &str, paths: &[KeptPath]) {
    let mut mounts = BTreeSet::new();
    for path in paths {
        let field = |name| match path.position {
            Some((i, j)) => rule(i).field("http.paths").index(j).field(name),
            None => FieldPath::new("spec.defaultBackend"),
        };
        let fault = match path.matching() {
            Matching::Impossible(_, PathFault::Pattern) => {
                Some((RuleId::IngressPathPattern, "is a pattern, which no proxy can match"))
            }
            Matching::Impossible(_, PathFault::Unclean) => {
                Some((RuleId::IngressPathPattern, "has an empty, . or .. segment, which no proxy can match"))
            }
            Matching::Impossible(_, PathFault::ExactWithSlash) => {
                Some((RuleId::IngressPathExact, "ends in a slash, so no proxy can match it exactly"))
            }
            served => {
                let is_new = mounts.insert(served);
                (!is_new).then_some((RuleId::IngressPathDuplicate, "replaces an earlier backend"))
            }
        };
        if let Some((rule, problem)) = fault {
            review.report(rule, field("path"), format!("{} {problem}", quote(path.mount)));
        }
        let Some(service) = &path.backend.service else {
            review.report(
                RuleId::IngressResourceBackend,
                field("backend"),
                "is not a Service, so the path answers 500",
            );
            continue;
        };
        backend(review, namespace, service, || field("backend").field("service"));
    }
}

fn backend(review: &mut Review, namespace: &str, backend: &ServiceBackend, field: impl Fn() -> FieldPath) {
    let (name, port) = (&backend.name, &backend.port);
    let service = review.lookup.service(namespace, name);
    let offered = service.as_ref().and_then(|service| port.find_in(service));
    let number = offered.map_or(port.number, |offered| offered.port);
    if number != 0 && !port.is_https(number) && speaks_https(number, offered) {
        let problem = format!("port {number} of Service {} looks like HTTPS, and is called over HTTP", quote(name));
        review.report(RuleId::IngressBackendScheme, field().field("port"), problem);
    }
    let Some(service) = &service else {
        return review.report(
            RuleId::IngressBackendMissing,
            field().field("name"),
            format!("there is no Service {}", quote(name)),
        );
    };
    let fault = if service.is_headless() {
        "is headless".into()
    } else if service.spec.type_ == ServiceType::ExternalName {
        "is an ExternalName".into()
    } else if offered.is_none() && port.name.is_empty() {
        format!("has no TCP port {}", port.number)
    } else if offered.is_none() {
        format!("has no TCP port named {}", quote(&port.name))
    } else {
        return;
    };
    review.report(RuleId::IngressBackendUnusable, field(), format!("Service {} {fault}", quote(name)));
}

fn speaks_https(number: i32, port: Option<&ServicePort>) -> bool {
    let said = port.into_iter().flat_map(|port| port.app_protocol.as_deref().into_iter().chain([&*port.name]));
    let words = said.flat_map(|text| text.split(['-', '/']));
    let says = |any: &[&str]| words.clone().any(|word| any.iter().any(|it| word.eq_ignore_ascii_case(it)));
    says(&["https", "wss", "tls"]) || ([8443, 9443].contains(&number) && !says(&["http", "ws", "h2c"]))
}
