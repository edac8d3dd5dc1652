//! Connector.

use std::sync::Arc;

use tailkeeper_api::{Connector, NodePortSettings, Route, RouteError};

use super::{Review, annotations::Reader, names};
use crate::{FieldPath, RuleId, finding::quote};

pub fn check(review: &mut Review, connector: &Connector, old: Option<&Arc<Connector>>) {
    let spec = &connector.spec;
    review.standalone_name();
    review.replicas("spec.replicas", connector.replicas());
    review.spec_tags(&spec.tags, old.map(|old| &old.spec.tags[..]));
    review.tailnet(spec.tailnet.as_deref(), old.map(|old| old.spec.tailnet.as_deref()));
    class(review, connector);
    hostnames(review, connector);
    review.annotations_in(&connector.metadata, &Reader::new("a Connector", &[]));
    if connector.replicas() == 0 {
        review.report(RuleId::ConnectorReplicasZero, "spec.replicas", "is 0, so no device serves this Connector");
    }
    match (&spec.app_connector, spec.subnet_router.is_some() || connector.is_exit_node()) {
        (None, false) => review.report(RuleId::ConnectorNoRole, "spec", "the Connector has no role"),
        (Some(_), true) => {
            review.report(RuleId::ConnectorAppExclusive, "spec", "an app connector can have no other role")
        }
        _ => {}
    }
    if let Some(router) = &spec.subnet_router {
        routes(review, "spec.subnetRouter.advertiseRoutes", &router.advertise_routes);
    }
    if let Some(app) = &spec.app_connector {
        routes(review, "spec.appConnector.routes", &app.routes);
    }
}

fn class(review: &mut Review, connector: &Connector) {
    let field = FieldPath::new("spec.proxyClass");
    let Some(name) = connector.proxy_class() else { return };
    let Some(class) = review.proxy_class(&field, name) else { return };
    let Some(node_ports) = class.node_ports() else { return };
    let (name, ports, replicas) = (quote(name), node_ports.count(), connector.replicas());
    if ports < replicas.into() {
        let problem = format!("ProxyClass {name} has too few static ports: {ports} for {replicas} replicas");
        review.report(RuleId::ConnectorClassMismatch, field.clone(), problem);
    }
    let (parent, last) = (review.resource.name(), (replicas.max(1) - 1).unsigned_abs());
    let service = NodePortSettings::service_name(parent, last);
    if service.len() > 63 || service.contains('.') || service.starts_with(|c: char| c.is_ascii_digit()) {
        let problem =
            format!("ProxyClass {name} sets staticEndpoints, but no Service can be named {}", quote(&service));
        let fix =
            "give the Connector a shorter name that starts with a letter and has no dot, or name another ProxyClass";
        review.report_with_fix(RuleId::ConnectorClassMismatch, field, problem, fix);
    }
}

fn hostnames(review: &mut Review, connector: &Connector) {
    let (has_hostname, has_prefix) = (connector.spec.hostname.is_some(), connector.spec.hostname_prefix.is_some());
    if has_hostname && has_prefix {
        review.report(RuleId::ConnectorHostnameAndPrefix, "spec", "hostname and hostnamePrefix are both set");
    }
    if connector.replicas() > 1 && has_hostname {
        review.report(RuleId::ConnectorHostnameReplicas, "spec", "several replicas cannot share one hostname");
    } else if connector.replicas() > 1 && !has_prefix {
        let problem = "is not set, so every replica asks for the same hostname";
        review.report(RuleId::ConnectorReplicasSameHostname, "spec.hostnamePrefix", problem);
    }
    let source = FieldPath::new(match (has_prefix, has_hostname) {
        (true, _) => "spec.hostnamePrefix",
        (_, true) => "spec.hostname",
        _ => names::NAME,
    });
    review.hostname(
        RuleId::DeviceHostnameInvalid,
        &source,
        &connector.device_hostname(connector.replicas().max(1) - 1),
    );
    review.contested_claims(&source);
}

fn routes(review: &mut Review, list: &'static str, routes: &[String]) {
    let mut valid = Vec::new();
    for (i, text) in routes.iter().enumerate() {
        let why = match text.parse::<Route>() {
            Ok(route) => {
                valid.push(route);
                continue;
            }
            Err(why) => why,
        };
        let (field, problem) = (FieldPath::new(list).index(i), format!("{} is not a route: {why}", quote(text)));
        match why {
            RouteError::Syntax => review.report(RuleId::ConnectorRouteSyntax, field, problem),
            RouteError::HostBits { network } => {
                review.report_with_fix(RuleId::ConnectorRouteHostBits, field, problem, format!("use {network}"));
            }
            RouteError::ViaTooShort | RouteError::ViaSite(_) => {
                review.report(RuleId::ConnectorRouteVia, field, problem)
            }
        }
    }
    let [v4, v6] = Route::DEFAULTS;
    for (present, absent) in [(v4, v6), (v6, v4)] {
        if valid.contains(&present) && !valid.contains(&absent) {
            review.report(RuleId::ConnectorRouteDefaultPair, list, format!("has {present} without {absent}"));
        }
    }
}
