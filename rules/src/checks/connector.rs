//! Connector.

use std::sync::Arc;

use tailkeeper_api::{Connector, Route, RouteError};

use super::{Review, names, references::ClassUse};
use crate::{FieldPath, RuleId::*, finding::quote};

pub fn check(review: &mut Review, connector: &Connector, old: Option<&Arc<Connector>>) {
    let spec = &connector.spec;
    review.standalone_name();
    review.replicas("spec.replicas", connector.replicas());
    review.spec_tags(&spec.tags, old.map(|old| &old.spec.tags[..]));
    review.tailnet(spec.tailnet.as_deref(), old.map(|old| old.spec.tailnet.as_deref()));
    let uses = ClassUse { metrics: true, accept_routes: true };
    review.partly_used_class("spec.proxyClass".into(), connector.proxy_class(), uses);
    hostnames(review, connector);
    if connector.replicas() == 0 {
        review.report(ConnectorReplicasZero, "spec.replicas", "is 0, so no device serves this Connector");
    }
    match (&spec.app_connector, spec.subnet_router.is_some() || connector.is_exit_node()) {
        (None, false) => review.report(ConnectorNoRole, "spec", "the Connector has no role"),
        (Some(_), true) => review.report(ConnectorAppExclusive, "spec", "an app connector can have no other role"),
        _ => {}
    }
    if let Some(router) = &spec.subnet_router {
        routes(review, "spec.subnetRouter.advertiseRoutes", &router.advertise_routes);
    }
    if let Some(app) = &spec.app_connector {
        routes(review, "spec.appConnector.routes", &app.routes);
    }
}

fn hostnames(review: &mut Review, connector: &Connector) {
    let (has_hostname, has_prefix) = (connector.spec.hostname.is_some(), connector.spec.hostname_prefix.is_some());
    if has_hostname && has_prefix {
        review.report(ConnectorHostnameAndPrefix, "spec", "hostname and hostnamePrefix are both set");
    }
    if connector.replicas() > 1 && has_hostname {
        review.report(ConnectorHostnameReplicas, "spec", "several replicas cannot share one hostname");
    } else if connector.replicas() > 1 && !has_prefix {
        let problem = "is not set, so every replica asks for the same hostname";
        review.report(ConnectorReplicasSameHostname, "spec.hostnamePrefix", problem);
    }
    let source = FieldPath::new(match (has_prefix, has_hostname) {
        (true, _) => "spec.hostnamePrefix",
        (_, true) => "spec.hostname",
        _ => names::NAME,
    });
    review.hostname(DeviceHostnameInvalid, &source, &connector.device_hostname(connector.replicas().max(1) - 1));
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
            RouteError::Syntax => review.report(ConnectorRouteSyntax, field, problem),
            RouteError::HostBits { network } => {
                review.report_with_fix(ConnectorRouteHostBits, field, problem, format!("use {network}"));
            }
            RouteError::ViaTooShort | RouteError::ViaSite(_) => review.report(ConnectorRouteVia, field, problem),
        }
    }
    let [v4, v6] = Route::DEFAULTS;
    for (present, absent) in [(v4, v6), (v6, v4)] {
        if valid.contains(&present) && !valid.contains(&absent) {
            review.report(ConnectorRouteDefaultPair, list, format!("has {present} without {absent}"));
        }
    }
}
