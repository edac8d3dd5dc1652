//! The desired state of a Connector.

use tailkeeper_api::Connector;
use tailkeeper_engine::Cached;
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::{AppConnector, TailscaledConfig};

use super::advertised_routes::AdvertisedRoutes;
use crate::base::{Problem, count, replica_name};
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::policy::{findings, refuse};
use crate::replica::DesiredReplica;
use crate::standalone::{ProxyRole, StandaloneProxy, Traffic};
use crate::workload::static_endpoints::{Proxies, StaticEndpoints};

/// The parent type in the labels of a Connector's children, and of their metrics.
pub const PARENT_TYPE: &str = "connector";

const ROLE: ProxyRole = ProxyRole {
    parent_type: PARENT_TYPE,
    metrics_type: Some(PARENT_TYPE),
    app: "k8s-operator-connector-resource",
    traffic: Traffic::Routes,
};

impl Parent for Connector {
    fn desired_state(view: &View, connector: &Cached<Self>) -> Result<DesiredState, Problem> {
        let resolved = Resolved::of(view, connector)?;

        let mut replicas = Vec::new();
        for ordinal in 0..connector.replicas() {
            replicas.push(resolved.replica(view, connector, ordinal));
        }
        let node_port_services = match &resolved.static_endpoints {
            Some(endpoints) => endpoints.services(&resolved.proxy.child_meta).collect(),
            None => Vec::new(),
        };

        let mut desired_state = resolved.proxy.desired_state(view, replicas);
        // The Services go first, so that a node port is ours before a config names it.
        desired_state.children.splice(..0, node_port_services);
        Ok(desired_state)
    }
}

/// Fails with the first thing that keeps the Connector from being provisioned.
pub fn check(view: &View, connector: &Cached<Connector>) -> Result<(), Problem> {
    Resolved::of(view, connector)?;
    Ok(())
}

/// A Connector's proxy, with what its ProxyClass adds.
struct Resolved {
    proxy: StandaloneProxy,
    static_endpoints: Option<StaticEndpoints>,
}

impl Resolved {
    fn of(view: &View, connector: &Cached<Connector>) -> Result<Self, Problem> {
        let parent = &connector.object;
        let mut proxy = StandaloneProxy::resolve(view, parent, ROLE, connector.proxy_class(), &connector.spec.tags)?;
        let Some(node_ports) = proxy.class.as_ref().and_then(|class| class.node_ports()) else {
            return Ok(Self { proxy, static_endpoints: None });
        };

        let replicas = count(connector.replicas());
        let proxies = Proxies { parent, workload: &proxy.name, replicas, config_secret: str::to_owned };
        proxy.listen_port = Some(proxies.target_port(view));
        // Until its template has the port, nothing would answer at an endpoint, and the lack of one holds nothing up.
        if !proxies.can_listen(view) {
            return Ok(Self { proxy, static_endpoints: None });
        }

        // Admission only warns of this, since the class may yet change.
        refuse(findings(view, parent).iter().filter(|finding| finding.rule == RuleId::ConnectorClassMismatch))?;
        let endpoints = StaticEndpoints::choose(view, &proxies, node_ports)?;
        Ok(Self { proxy, static_endpoints: Some(endpoints) })
    }

    fn replica(&self, view: &View, connector: &Connector, ordinal: i32) -> DesiredReplica {
        let advertised = AdvertisedRoutes::of(view, connector, &replica_name(&self.proxy.name, count(ordinal)));
        let static_endpoints = match &self.static_endpoints {
            Some(endpoints) => endpoints.of(count(ordinal)),
            None => Vec::new(),
        };
        let config = TailscaledConfig {
            advertise_routes: advertised.field(),
            app_connector: Some(AppConnector { advertise: connector.spec.app_connector.is_some() }),
            static_endpoints,
            ..self.proxy.config(connector.device_hostname(ordinal))
        };

        let mut replica = self.proxy.replica(count(ordinal), config);
        replica.key_secret = advertised.annotate(replica.key_secret);
        replica
    }
}
