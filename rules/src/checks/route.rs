//! A route that names a Gateway of ours.

use tailkeeper_api::annotations::{ACCEPT_APP_CAPS, DELETION_POLICY, PROXY_PROTOCOL, SUSPEND};
use tailkeeper_api::gateway::{Route, RouteKind};

use super::{Review, annotations::Reader};
use crate::gateway::{
    Listeners, Parent, Reason, Refusal, Scheme, backends, idle_backend_refusals, is_guard, parents, rule_refusals,
};
use crate::{FieldPath, RuleId, finding::quote};

const ON_GATEWAY: &str = "put it on the Gateway, or remove it";

pub fn check(review: &mut Review, route: &Route) {
    let reads: &[&str] = match route.kind {
        RouteKind::Http => &[ACCEPT_APP_CAPS],
        RouteKind::Tcp => &[PROXY_PROTOCOL],
        _ => &[],
    };
    review
        .annotations(route.metadata.annotations.iter(), &Reader { description: "this route", reads, fix: ON_GATEWAY });
    for key in [DELETION_POLICY, SUSPEND].into_iter().filter(|key| route.metadata.annotations.get(key).is_some()) {
        review.report_with_fix(
            RuleId::AnnotationIgnored,
            FieldPath::annotation(key),
            "has no effect on this route",
            ON_GATEWAY,
        );
    }
    let is_served = matches!(route.kind, RouteKind::Http | RouteKind::Tcp);
    let (parents, lookup) = (parents(route, review.lookup), review.lookup);
    let mut attached = Vec::new();
    for parent in &parents {
        match Listeners::of(&parent.gateway, None, lookup).serving(route, parent, lookup) {
            Ok(_) => attached.push(parent),
            Err(refusal) => {
                review.refusals(if is_served { RuleId::RouteNotAttached } else { RuleId::RouteUnsupported }, [refusal])
            }
        }
    }
    // Rules that we will never serve may be right for its other parent.
    if !is_served || (attached.is_empty() && parents.len() < route.spec.parent_refs.len()) {
        return;
    }
    // The others may be for another controller's Gateway.
    if attached.len() == route.spec.parent_refs.len() && !attached.is_empty() {
        hostnames(review, route, &attached);
    }
    for (index, rule) in route.rules().iter().enumerate() {
        let mut refusals = rule_refusals(route, index, rule);
        // The wider route is admitted all the same, perhaps by the same `kubectl apply`.
        if let Some(first) = refusals.first_mut().filter(|_| is_guard(rule)) {
            first.fix += "; while this route is denied, any route with a shorter path gets this rule's requests";
        }
        review.refusals(RuleId::RouteUnsupported, refusals);
        for backend in backends(route, index, rule, lookup) {
            match backend {
                Ok(backend) if backend.scheme == Scheme::H2c => {
                    let problem = format!("Service {} asks for HTTP/2", quote(&backend.service.metadata.name));
                    review.report(RuleId::RouteBackendH2c, backend.field, problem);
                }
                Ok(_) => {}
                Err(refusal) => unusable_backend(review, refusal),
            }
        }
        for refusal in idle_backend_refusals(route, index, rule, lookup) {
            unusable_backend(review, refusal);
        }
    }
}

fn unusable_backend(review: &mut Review, refusal: Refusal) {
    let is_absent = matches!(refusal.reason, Reason::BackendNotFound | Reason::RefNotPermitted);
    review.refusals(if is_absent { RuleId::RouteBackendMissing } else { RuleId::RouteBackendUnusable }, [refusal]);
}

fn hostnames(review: &mut Review, route: &Route, parents: &[&Parent]) {
    let hosts =
        Vec::from_iter(parents.iter().map(|parent| crate::gateway::Host::of(&parent.gateway, None, review.lookup)));
    for (i, hostname) in route.spec.hostnames.iter().enumerate() {
        if hosts.iter().all(|host| host.closeness(Some(hostname)).is_none()) {
            let problem = format!("{} is not the Gateway's tailnet name, so it is not served", quote(hostname));
            review.report(RuleId::RouteHostnameIgnored, FieldPath::new("spec.hostnames").index(i), problem);
        }
    }
}
