//! A Gateway and its routes as an exposure.

use std::net::SocketAddr;

use tailkeeper_api::gateway::{Gateway, Redirect};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::gateway::{self, Listeners, Protocol, Scheme};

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
        tailscale_service::guards(view, gateway, finalizer)
    }
}

pub fn listeners(view: &View, object: &Object, tailnet_domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    let Some(gateway) = object.body::<Gateway>() else { return Ok(Vec::new()) };
    class::check(view, &gateway.spec.gateway_class_name)?;
    let listeners = Listeners::of(&gateway, tailnet_domain);
    // One that has its name goes on with no listener, which closes the ports that it had.
    if let Some(problem) = lack(&listeners).filter(|_| !tailscale_service::has_name(view, object)) {
        return Err(problem);
    }
    Ok(translate(view, &listeners, &ServiceName::new(&gateway.hostname()).under(tailnet_domain.unwrap_or_default())))
}

pub fn listeners_while_held(
    view: &View,
    object: &Object,
    name: &ServiceName,
    tailnet_domain: &str,
) -> Option<Vec<Listener>> {
    let gateway = object.body::<Gateway>()?;
    Some(translate(view, &Listeners::of(&gateway, Some(tailnet_domain)), &name.under(tailnet_domain)))
}

fn translate(view: &View, listeners: &Listeners, host: &str) -> Vec<Listener> {
    view.batched(|| {
        let attachments = Attachments::all(view, listeners);
        let translate = |listener: &gateway::Listener| {
            let (port, protocol) = (listener.spec.port, listener.served()?);
            let table = Table::of(view, attachments.on(listener));
            Some(match protocol {
                Protocol::Tcp => Listener::Tcp(port, tcp_route(&table)),
                Protocol::Http => web(WebProtocol::Http, host, port, &table),
                Protocol::Https => web(WebProtocol::Https, host, port, &table),
            })
        };
        listeners.all.iter().filter_map(translate).collect()
    })
}

/// Why no listener is served, if none is.
pub fn lack(listeners: &Listeners) -> Option<Problem> {
    let refusals: Vec<String> =
        listeners.all.iter().map(|it| Some(it.refusal.as_ref()?.to_string())).collect::<Option<_>>()?;
    Some(problem!(Invalid, "no listener is served. {}", refusals.join(". ")))
}

fn address(backend: &gateway::Backend) -> Option<SocketAddr> {
    Some(SocketAddr::new(backend.service.spec.cluster_ip.parse().ok()?, backend.port))
}

fn tcp_route(table: &Table) -> Option<TcpRoute> {
    let entry = table.entries.values().next()?;
    let Target::Backend(backend) = &entry.target else { return None };
    Some(TcpRoute { backend: address(backend)?, proxy_protocol: gateway::proxy_protocol(entry.route.route()).ok()? })
}

fn web(protocol: WebProtocol, host: &str, port: u16, table: &Table) -> Listener {
    let routes = table.entries.iter().map(|(path, entry)| {
        let action = match &entry.target {
            Target::Backend(backend) => address(backend)
                .map_or(Action::Fail, |address| Action::Forward { address, is_https: backend.scheme == Scheme::Https }),
            Target::Redirect(redirect) => redirection(redirect, protocol, host, port),
            Target::Fail | Target::Guard => Action::Fail,
        };
        Route { path: path.clone(), action }
    });
    Listener::Web(protocol, port, routes.collect())
}

fn redirection(redirect: &Redirect, protocol: WebProtocol, host: &str, listener_port: u16) -> Action {
    let usual_port = |scheme| if scheme == "https" { 443 } else { 80 };
    let own_scheme = if protocol == WebProtocol::Https { "https" } else { "http" };
    let scheme = redirect.scheme.as_deref().unwrap_or(own_scheme);
    let port = redirect.port.or(redirect.scheme.as_deref().map(usual_port)).unwrap_or(listener_port);
    let port = Some(port).filter(|port| *port != usual_port(scheme));
    // The request's own host has the port in it, unless that is the usual one.
    let keeps_host = port.is_none() && listener_port == usual_port(own_scheme);
    let host = redirect.hostname.as_deref().or((!keeps_host).then_some(host));
    Action::Redirect(
        tailkeeper_tailscale::proxy::mounts::Redirect {
            status: redirect.status_code.unwrap_or(302),
            scheme,
            host,
            port,
            path: redirect.path.as_ref().and_then(|path| path.replace_full_path.as_deref()),
        }
        .into(),
    )
}
