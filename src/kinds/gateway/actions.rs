//! Turns a listener's table into what a proxy does with each path.

use std::net::SocketAddr;

use tailkeeper_api::gateway::Redirect;
use tailkeeper_api::{AppCapabilities, Matching};
use tailkeeper_rules::gateway::{self, Scheme};
use tailkeeper_tailscale::proxy::{mounts, to_json};

use super::attached_rule::Target;
use super::route_summary::{proxy_size, room_below_exact_path};
use super::table::{Entry, Table};
use crate::base::listener::{Action, Route};

/// Where clients reach an HTTP or HTTPS listener.
pub struct Origin<'a> {
    pub is_https: bool,
    pub host: &'a str,
    pub port: u16,
}

pub fn web_routes(table: &Table, origin: &Origin) -> Vec<Route> {
    let mut routes = Vec::new();
    for (path, entry) in &table.entries {
        if let Matching::Exact(mount) = path
            && is_under_large_handler(table, mount, entry, origin)
        {
            routes.push(Route { path: Matching::Prefix(mount.clone()), action: Action::Fail });
        }
        let action = match entry.target {
            Target::Backend(backend) => forward_action(backend, &entry.route.summary().app_capabilities),
            Target::Redirect(redirect) => Action::Redirect(redirect_handler(redirect, origin)),
            Target::Fail | Target::Guard => Action::Fail,
        };
        routes.push(Route { path: path.clone(), action });
    }
    routes
}

/// Whether what is below an exact path would get a copy of a handler that the path's route has not been charged for.
fn is_under_large_handler(table: &Table, mount: &str, exact: &Entry, origin: &Origin) -> bool {
    let Some(wider) = table.get(&Matching::Prefix(mount.into())) else { return false };
    let copy_size = match wider.target {
        Target::Redirect(redirect) => to_json(&redirect_handler(redirect, origin)).len(),
        Target::Backend(_) => proxy_size(mount, &wider.route.summary().app_capabilities),
        Target::Fail | Target::Guard => return false,
    };
    let own_size = match exact.target {
        // The entry may name the route that closes it, and not the one that was charged.
        Target::Guard => proxy_size(mount, &AppCapabilities::default()),
        _ => proxy_size(mount, &exact.route.summary().app_capabilities),
    };
    copy_size > room_below_exact_path(own_size)
}

/// `None` for a Service that has no cluster IP.
pub fn backend_address(backend: &gateway::Backend) -> Option<SocketAddr> {
    let cluster_ip = backend.service.spec.cluster_ip.parse().ok()?;
    Some(SocketAddr::new(cluster_ip, backend.port))
}

fn forward_action(backend: &gateway::Backend, app_capabilities: &AppCapabilities) -> Action {
    match backend_address(backend) {
        Some(address) => Action::Forward {
            address,
            is_https: backend.scheme == Scheme::Https,
            app_capabilities: app_capabilities.clone(),
        },
        None => Action::Fail,
    }
}

/// What the redirect leaves out is taken from the listener, except that a scheme brings its own default port.
fn redirect_handler(redirect: &Redirect, origin: &Origin) -> mounts::Handler {
    let origin_scheme = if origin.is_https { "https" } else { "http" };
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
    redirect.into()
}

fn default_port(scheme: &str) -> u16 {
    if scheme == "https" { 443 } else { 80 }
}
