//! Turns listeners into a serve config, for a Tailscale Service or a standalone proxy.

use std::net::{IpAddr, SocketAddr};

use tailkeeper_api::{AppCapabilities, Matching, Service};
use tailkeeper_engine::Object;
use tailkeeper_tailscale::proxy::mounts::{self, Handler, Handlers};
use tailkeeper_tailscale::proxy::serve::Site;

use super::backends;
use crate::base::listener::{Action, Route, WebProtocol};
use crate::base::{Listener, Problem};
use crate::cache::View;
use crate::workload::image::{self, Feature};

/// The serve config of the web and TCP listeners.
pub fn build(view: &View, host: &str, listeners: &[Listener]) -> Site {
    let mut site = Site::default();
    for listener in listeners {
        match listener {
            Listener::Web(protocol, port, routes) => {
                site.listen(host, *port, listener.needs_certificate(), handlers(view, *protocol, routes));
            }
            Listener::Tcp(port, Some(route), _) => site.forward(*port, Some(route.backend), route.proxy_protocol),
            Listener::Tcp(port, None, _) => site.forward(*port, None, None),
            Listener::AllPorts(service) => forward_tcp_ports(&mut site, service),
            Listener::ApiServer => {}
        }
    }
    if listeners.iter().any(Listener::needs_certificate) {
        site.order_certificate(host);
    }
    site
}

/// How a proxy in userspace mode forwards a Service. A port that cannot be forwarded as asked closes each connection.
fn forward_tcp_ports(site: &mut Site, service: &Service) {
    let cluster_ip = service.spec.cluster_ip.parse::<IpAddr>();
    for port in service.tcp_ports() {
        match (&cluster_ip, service.metadata.proxy_protocol()) {
            (Ok(ip), Ok(proxy_protocol)) => site.forward(port, Some(SocketAddr::new(*ip, port)), proxy_protocol),
            _ => site.forward(port, None, None),
        }
    }
}

/// The handlers of one web port. No route is ever left out, since a wider one would get its requests.
pub fn handlers(view: &View, protocol: WebProtocol, routes: &[Route]) -> Handlers {
    let mut prefixes = Handlers::new();
    let mut exact = Handlers::new();
    let mut impossible = Vec::new();
    for route in routes {
        // The group adds their handlers.
        if matches!(route.action, Action::Attached(_)) {
            continue;
        }
        let handler = match protocol {
            WebProtocol::Redirect => Handler::redirect_to_https(),
            WebProtocol::Http | WebProtocol::Https => handler(view, route),
        };
        match route.path.clone() {
            Matching::Prefix(mount) => {
                prefixes.insert(mount, handler);
            }
            Matching::Exact(mount) => {
                exact.insert(mount, handler);
            }
            Matching::Impossible(mount, _) => impossible.push((mount, handler)),
        }
    }

    // A path that a proxy cannot match fails, unless a wider one leads to the same backend, as `/` may for `/*`.
    for (mount, handler) in impossible {
        let reaches_its_backend =
            mounts::serving(&prefixes, &mount).is_some_and(|(_, wider)| wider.at(&mount) == handler);
        if !reaches_its_backend {
            prefixes.insert(mount, Handler::FAIL);
        }
    }
    mounts::with_exact_paths(prefixes, exact)
}

fn handler(view: &View, route: &Route) -> Handler {
    let proxy = |origin: &str, app_capabilities: &AppCapabilities| {
        Handler::proxy(origin, route.path.mount()).with_app_capabilities(app_capabilities.names())
    };
    match &route.action {
        Action::ToService(backend) => match backends::origin(view, backend) {
            Ok(origin) => proxy(&origin, &backend.app_capabilities),
            Err(_) => Handler::FAIL,
        },
        Action::Forward { address, is_https, app_capabilities } => {
            proxy(&backends::origin_url(*address, *is_https), app_capabilities)
        }
        Action::Redirect(handler) => handler.clone(),
        Action::Fail | Action::Attached(_) => Handler::FAIL,
    }
}

/// The first thing in the listeners that the proxies of this StatefulSet are too old to serve.
pub fn unsupported(view: &View, workload: &str, listeners: &[Listener]) -> Option<Problem> {
    let has_app_capabilities =
        |route: &Route| matches!(&route.action, Action::ToService(backend) if !backend.app_capabilities.is_empty());
    for listener in listeners {
        let feature = match listener {
            Listener::Web(WebProtocol::Redirect, ..) => Feature::Redirect,
            Listener::AllPorts(service) if service.metadata.proxy_protocol() != Ok(None) => Feature::ProxyProtocol,
            Listener::Tcp(_, Some(route), _) if route.proxy_protocol.is_some() => Feature::ProxyProtocol,
            _ if listener.routes().iter().any(has_app_capabilities) => Feature::AppCapabilities,
            _ => continue,
        };
        // These features all came with one release, so the first decides.
        return image::check_all_pods(view, workload, feature).err();
    }
    None
}

/// Closes what asks for app capabilities or the PROXY protocol, if a proxy of this StatefulSet is too old to send them.
///
/// Such a proxy would pass on the caller's own header, which the app has every reason to trust.
pub fn close_if_forgeable(view: &View, workload: &str, site: &mut Site) {
    // The images are read only if there is any, so that Pods do not wake the pass otherwise.
    let is_too_old = |feature| image::check_all_pods(view, workload, feature).is_err();

    let handlers: Vec<&mut Handler> = site.handlers_with_app_capabilities().collect();
    if !handlers.is_empty() && is_too_old(Feature::AppCapabilities) {
        for handler in handlers {
            *handler = Handler::FAIL;
        }
    }
    let ports = site.ports_with_proxy_protocol();
    if !ports.is_empty() && is_too_old(Feature::ProxyProtocol) {
        for port in ports {
            site.forward(port, None, None);
        }
    }
}

/// For `tailkeeper plan`: which requests that `open` gives to a backend would no longer reach it.
pub fn diversions(object: &Object, open: &Site, wanted: &Site) -> Vec<String> {
    let mut messages = Vec::new();
    for (mount, handler) in open.diverted(wanted) {
        let requests = match mount.strip_suffix('/') {
            Some(path) if !path.is_empty() => format!("below {path:?}"),
            _ => format!("for {mount:?}"),
        };
        let outcome =
            if *handler == Handler::FAIL { "get 500" } else { "no longer reach the backend that has them now" };
        messages.push(format!(
            "{object:?}: requests {requests} would {outcome}; check its paths, their types and their backends"
        ));
    }
    messages
}
