//! What a Connector wants.

use std::collections::BTreeSet;

use tailkeeper_api::{Connector, Route};
use tailkeeper_engine::Cached;
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::{AppConnector, Config, Data, TailscaledConfig};

use crate::base::{Problem, count, replica_name};
use crate::cache::{Secret, View};
use crate::converge::{DesiredState, Parent};
use crate::policy::{findings, refuse};
use crate::standalone::{ProxyRole, StandaloneProxy, Traffic};
use crate::workload::static_endpoints::{Proxies, StaticEndpoints};

/// Fails with the first thing that keeps the Connector from being provisioned.
pub fn resolve(
    view: &View,
    connector: &Cached<Connector>,
) -> Result<(StandaloneProxy, Option<StaticEndpoints>), Problem> {
    let (parent, class) = (&connector.object, connector.proxy_class());
    let mut proxy = StandaloneProxy::resolve(view, parent, ROLE, class, &connector.spec.tags)?;
    let Some(node_ports) = proxy.class.as_ref().and_then(|class| class.node_ports()) else { return Ok((proxy, None)) };
    let proxies =
        Proxies { parent, workload: &proxy.name, replicas: count(connector.replicas()), config_secret: str::to_owned };
    proxy.listen_port = Some(proxies.target_port(view));
    // Until its template has the port, nothing would answer at an endpoint, and the lack of one holds nothing up.
    if !proxies.can_listen(view) {
        return Ok((proxy, None));
    }
    // Admission only warns of this, since the class may yet change.
    refuse(findings(view, parent).iter().filter(|finding| finding.rule == RuleId::ConnectorClassMismatch))?;
    let endpoints = StaticEndpoints::choose(view, &proxies, node_ports)?;
    Ok((proxy, Some(endpoints)))
}

/// In the labels of its children, and of their metrics.
pub const PARENT_TYPE: &str = "connector";

const ROLE: ProxyRole = ProxyRole {
    parent_type: PARENT_TYPE,
    metrics_type: Some(PARENT_TYPE),
    app: "k8s-operator-connector-resource",
    traffic: Traffic::Routes,
};

impl Parent for Connector {
    fn desired_state(view: &View, connector: &Cached<Self>) -> Result<DesiredState, Problem> {
        let (proxy, endpoints) = resolve(view, connector)?;
        let routes = routes(connector);
        let replicas = (0..connector.replicas()).map(|ordinal| {
            let stored = view.local::<Secret>(&replica_name(&proxy.name, count(ordinal)));
            let config = TailscaledConfig {
                advertise_routes: advertised(&routes, stored.as_ref().map(|secret| &secret.data)),
                app_connector: Some(AppConnector { advertise: connector.spec.app_connector.is_some() }),
                static_endpoints: endpoints.as_ref().map(|chosen| chosen.of(count(ordinal))).unwrap_or_default(),
                ..proxy.config(connector.device_hostname(ordinal))
            };
            proxy.replica(count(ordinal), config)
        });
        let replicas = replicas.collect();
        let services = Vec::from_iter(endpoints.iter().flat_map(|chosen| chosen.services(&proxy.child_meta)));
        let mut desired_state = proxy.desired_state(view, replicas);
        // A node port is ours before a config names it.
        desired_state.children.splice(..0, services);
        Ok(desired_state)
    }
}

fn routes(connector: &Connector) -> Vec<String> {
    let subnets = connector.spec.subnet_router.iter().flat_map(|router| &router.advertise_routes);
    let written = subnets.chain(connector.spec.app_connector.iter().flat_map(|app| &app.routes));
    let defaults = Route::DEFAULTS.into_iter().filter(|_| connector.is_exit_node());
    let routes: BTreeSet<Route> = written.filter_map(|route| route.parse().ok()).chain(defaults).collect();
    routes.iter().map(Route::to_string).collect()
}

/// A proxy keeps its routes when the field goes, so a config that ever had the field keeps it, if only as `[]`.
fn advertised(routes: &[String], stored: Option<&Data>) -> Option<Vec<String>> {
    let had_routes = || stored.and_then(|data| Config::stored_field::<Vec<String>>(data, "/AdvertiseRoutes")).is_some();
    (!routes.is_empty() || had_routes()).then(|| routes.to_vec())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn routes_are_canonical_distinct_and_sorted() {
        let written = ["10.1.0.0/24", "FD00:0::/16", "10.2.0.0/16", "10.1.0.0/24"];
        let spec = json!({ "exitNode": true, "subnetRouter": { "advertiseRoutes": written } });
        let connector = Connector::new("c", serde_json::from_value(spec).unwrap());
        assert_eq!(routes(&connector), ["0.0.0.0/0", "::/0", "10.2.0.0/16", "fd00::/16", "10.1.0.0/24"]);
    }

    #[test]
    fn only_a_config_that_had_routes_gets_an_empty_list() {
        let after = |config: &str| advertised(&[], Some(&[("cap-107.hujson", config)].into_iter().collect()));
        assert_eq!(after(r#"{"AdvertiseRoutes":["10.0.0.0/8"]}"#), Some(vec![]));
        assert_eq!(after(r#"{"AdvertiseRoutes":[]}"#), Some(vec![]));
        assert_eq!((after("{}"), advertised(&[], None)), (None, None));
    }
}
