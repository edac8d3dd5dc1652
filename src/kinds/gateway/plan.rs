//! A Gateway and its routes as an exposure.

use std::sync::Arc;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::gateway::{Closeness, Listeners, Protocol};

use super::attachments::{attachments, on_served_listeners};
use super::class;
use super::routing::GatewayRoutes;
use super::table::Port;
use crate::base::listener::{Action, Route, WebProtocol};
use crate::base::{Listener, Problem, ServiceName, problem};
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::tailscale_service;

impl Parent for Gateway {
    fn desired_state(view: &View, gateway: &Cached<Self>) -> Result<DesiredState, Problem> {
        tailscale_service::desired_state(view, &gateway.object)
    }

    fn still_needs(view: &View, gateway: &Object, finalizer: &str) -> bool {
        tailscale_service::finalizer_guards_name(view, gateway, finalizer)
    }
}

/// The ports that the Gateway asks for. Fails if its class, or each listener of a new Gateway, is refused.
///
/// Many passes ask for this, so it reads no route.
pub fn listeners(view: &View, object: &Object, tailnet_domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    let Some(gateway) = object.body::<Gateway>() else { return Ok(Vec::new()) };
    class::check(view, &gateway.spec.gateway_class_name)?;

    let listeners = Listeners::of(&gateway, tailnet_domain, view);
    // A Gateway that has its name goes on with no listener, which closes the ports that it had.
    if let Some(problem) = no_listener_served(&listeners)
        && !tailscale_service::has_name(view, object)
    {
        return Err(problem);
    }

    Ok(served_ports(&listeners).iter().map(listener_without_routes).collect())
}

/// The listeners and their routes, under the name that the Gateway has, even while it is refused or suspended.
pub fn listeners_while_on_hold(
    view: &View,
    object: &Object,
    name: &ServiceName,
    tailnet_domain: &str,
) -> Option<Vec<Listener>> {
    let gateway = object.body::<Gateway>()?;
    let listeners = Listeners::of(&gateway, Some(tailnet_domain), view);
    // A redirect that has to spell out the host keeps callers on the name that the Gateway's listeners have.
    let host = listeners.host.own_domain.map_or_else(|| name.under(tailnet_domain), Into::into);
    Some(view.batched(|| listeners_with_routes(view, &gateway, &listeners, host)))
}

/// Why no listener is served. `None` if any is.
pub fn no_listener_served(listeners: &Listeners) -> Option<Problem> {
    let mut refusals = Vec::new();
    for listener in &listeners.all {
        let Some(refusal) = &listener.refusal else { return None };
        refusals.push(refusal.to_string());
    }
    Some(problem!(Invalid, "no listener is served. {}", refusals.join(". ")))
}

/// Translates the Gateway's served listeners to those of a proxy, with the routes that are attached to them.
fn listeners_with_routes(view: &View, gateway: &Arc<Gateway>, listeners: &Listeners, host: String) -> Vec<Listener> {
    let attachments = on_served_listeners(attachments(view, gateway, listeners), listeners);
    let routes = Arc::new(GatewayRoutes { host, ports: served_ports(listeners), attachments });

    let mut translated = Vec::new();
    for port in &routes.ports {
        translated.push(match web_protocol(port) {
            Some(protocol) => {
                let all_paths = Route { path: Matching::Prefix("/".into()), action: Action::Attached(routes.clone()) };
                Listener::Web(protocol, port.number, [all_paths].into())
            }
            None => Listener::Tcp(port.number, routes.tcp_route(view, port), Some(routes.clone())),
        });
    }
    translated
}

fn listener_without_routes(port: &Port) -> Listener {
    match web_protocol(port) {
        Some(protocol) => Listener::Web(protocol, port.number, [].into()),
        None => Listener::Tcp(port.number, None, None),
    }
}

fn served_ports(listeners: &Listeners) -> Vec<Port> {
    let mut ports = Vec::new();
    for listener in &listeners.all {
        let Some(protocol) = listener.served() else { continue };
        ports.push(Port {
            index: listener.index,
            name: listener.spec.name.clone(),
            number: listener.spec.port,
            protocol,
            closeness: listener.closeness.unwrap_or(Closeness::Any),
        });
    }
    ports
}

/// `None` for a TCP listener.
fn web_protocol(port: &Port) -> Option<WebProtocol> {
    match port.protocol {
        Protocol::Http => Some(WebProtocol::Http),
        Protocol::Https => Some(WebProtocol::Https),
        Protocol::Tcp => None,
    }
}
