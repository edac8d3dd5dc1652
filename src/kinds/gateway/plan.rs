//! A Gateway and its routes as an exposure.

use std::net::SocketAddr;

use tailkeeper_api::gateway::{Gateway, Redirect};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::gateway::{self, Listeners, Protocol, Scheme};
use tailkeeper_tailscale::proxy::mounts;

use super::attachments::Attachments;
use super::class;
use super::table::{Table, Target};
use crate::base::listener::{Action, Route, TcpRoute, WebProtocol};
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

/// What the Gateway asks its ProxyGroup to serve. Fails if its class, or each listener of a new Gateway, is refused.
pub fn listeners(view: &View, object: &Object, tailnet_domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    let Some(gateway) = object.body::<Gateway>() else { return Ok(Vec::new()) };
    class::check(view, &gateway.spec.gateway_class_name)?;

    let listeners = Listeners::of(&gateway, tailnet_domain);
    // A Gateway that has its name goes on with no listener, which closes the ports that it had.
    if let Some(problem) = no_listener_served(&listeners)
        && !tailscale_service::has_name(view, object)
    {
        return Err(problem);
    }

    let host = ServiceName::new(&gateway.hostname()).under(tailnet_domain.unwrap_or_default());
    Ok(proxy_listeners(view, &listeners, &host))
}

/// What is still served under the name that the Gateway has, while the Gateway is refused or suspended.
pub fn listeners_while_on_hold(
    view: &View,
    object: &Object,
    name: &ServiceName,
    tailnet_domain: &str,
) -> Option<Vec<Listener>> {
    let gateway = object.body::<Gateway>()?;
    let listeners = Listeners::of(&gateway, Some(tailnet_domain));
    Some(proxy_listeners(view, &listeners, &name.under(tailnet_domain)))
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

/// Translates the Gateway's served listeners, with their routes, to those of a proxy.
fn proxy_listeners(view: &View, listeners: &Listeners, host: &str) -> Vec<Listener> {
    view.batched(|| {
        let attachments = Attachments::all(view, listeners);
        listeners.all.iter().filter_map(|listener| proxy_listener(view, listener, &attachments, host)).collect()
    })
}

/// `None` for a listener that is not served.
fn proxy_listener(
    view: &View,
    listener: &gateway::Listener,
    attachments: &Attachments,
    host: &str,
) -> Option<Listener> {
    let protocol = listener.served()?;
    let port = listener.spec.port;
    let table = Table::of(view, attachments.on(listener));
    Some(match protocol {
        Protocol::Tcp => Listener::Tcp(port, tcp_route(&table)),
        Protocol::Http => web_listener(&table, &Origin { protocol: WebProtocol::Http, host, port }),
        Protocol::Https => web_listener(&table, &Origin { protocol: WebProtocol::Https, host, port }),
    })
}

/// `None` for a Service that has no cluster IP.
fn backend_address(backend: &gateway::Backend) -> Option<SocketAddr> {
    let cluster_ip = backend.service.spec.cluster_ip.parse().ok()?;
    Some(SocketAddr::new(cluster_ip, backend.port))
}

/// Where a TCP listener forwards to. With `None`, it closes each connection.
fn tcp_route(table: &Table) -> Option<TcpRoute> {
    let entry = table.entries.values().next()?;
    let Target::Backend(backend) = &entry.target else { return None };
    let address = backend_address(backend)?;
    let proxy_protocol = gateway::proxy_protocol(entry.route.body()).ok()?;
    Some(TcpRoute { backend: address, proxy_protocol })
}

/// Where clients reach an HTTP or HTTPS listener.
struct Origin<'a> {
    protocol: WebProtocol,
    host: &'a str,
    port: u16,
}

fn web_listener(table: &Table, origin: &Origin) -> Listener {
    let mut routes = Vec::new();
    for (path, entry) in &table.entries {
        let action = match &entry.target {
            Target::Backend(backend) => forward_action(backend),
            Target::Redirect(redirect) => redirect_action(redirect, origin),
            Target::Fail | Target::Guard => Action::Fail,
        };
        routes.push(Route { path: path.clone(), action });
    }
    Listener::Web(origin.protocol, origin.port, routes.into())
}

fn forward_action(backend: &gateway::Backend) -> Action {
    match backend_address(backend) {
        Some(address) => Action::Forward { address, is_https: backend.scheme == Scheme::Https },
        None => Action::Fail,
    }
}

/// What the redirect leaves out is taken from the listener, except that a scheme brings its own default port.
fn redirect_action(redirect: &Redirect, origin: &Origin) -> Action {
    let origin_scheme = if origin.protocol == WebProtocol::Https { "https" } else { "http" };
    let scheme = redirect.scheme.as_deref().unwrap_or(origin_scheme);
    let port = match redirect.port {
        Some(port) => port,
        None if redirect.scheme.is_some() => default_port(scheme),
        None => origin.port,
    };
    let explicit_port = if port == default_port(scheme) { None } else { Some(port) };

    // The request's own host has the port in it, unless that is the default one.
    let can_keep_request_host = explicit_port.is_none() && origin.port == default_port(origin_scheme);
    let host = match redirect.hostname.as_deref() {
        Some(hostname) => Some(hostname),
        None if can_keep_request_host => None,
        None => Some(origin.host),
    };

    let redirect = mounts::Redirect {
        status: redirect.status_code.unwrap_or(302),
        scheme,
        host,
        port: explicit_port,
        path: redirect.path.as_ref().and_then(|path| path.replace_full_path.as_deref()),
    };
    Action::Redirect(redirect.into())
}

fn default_port(scheme: &str) -> u16 {
    if scheme == "https" { 443 } else { 80 }
}
