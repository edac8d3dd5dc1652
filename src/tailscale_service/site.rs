//! Turns listeners into a serve config, for a Tailscale Service or a standalone Ingress.

use tailkeeper_api::Matching;
use tailkeeper_engine::Object;
use tailkeeper_tailscale::proxy::mounts::{self, Handler, Handlers};
use tailkeeper_tailscale::proxy::serve::Site;

use super::backends;
use crate::base::listener::{Action, Route, WebProtocol};
use crate::base::{Listener, Problem};
use crate::cache::View;
use crate::workload::image::{self, Feature};

/// What the proxies of this StatefulSet are too old to serve.
pub fn unsupported(view: &View, workload: &str, listeners: &[Listener]) -> Option<Problem> {
    let mut features = listeners.iter().filter_map(feature);
    features.find_map(|feature| feature.check(&image::running(view, workload)?).err())
}

/// No route is ever left out, since a wider one would get its requests.
fn handlers(view: &View, protocol: WebProtocol, routes: &[Route]) -> Handlers {
    let (mut prefixes, mut exact, mut impossible) = (Handlers::new(), Handlers::new(), Vec::new());
    for route in routes {
        let handler =
            if protocol == WebProtocol::Redirect { Handler::redirect_to_https() } else { handler(view, route) };
        match route.path.clone() {
            Matching::Prefix(mount) => _ = prefixes.insert(mount, handler),
            Matching::Exact(mount) => _ = exact.insert(mount, handler),
            Matching::Impossible(mount, _) => impossible.push((mount, handler)),
        }
    }
    for (mount, handler) in impossible {
        // As with `/*` beside `/`, the requests may reach the right backend all the same.
        if mounts::serving(&prefixes, &mount).is_none_or(|(_, wider)| wider.at(&mount) != handler) {
            prefixes.insert(mount, Handler::FAIL);
        }
    }
    mounts::with_exact_paths(prefixes, exact)
}

/// The serve config of the web and TCP listeners.
pub fn build(view: &View, host: &str, listeners: &[Listener]) -> Site {
    let mut site = Site::default();
    for listener in listeners {
        match listener {
            Listener::Web(protocol, port, routes) => {
                site.listen(host, *port, listener.needs_certificate(), handlers(view, *protocol, routes));
            }
            Listener::Tcp(port, route) => {
                site.forward(
                    *port,
                    route.as_ref().map(|it| it.backend),
                    route.as_ref().and_then(|it| it.proxy_protocol),
                );
            }
            Listener::AllPorts(_) | Listener::ApiServer => {}
        }
    }
    if listeners.iter().any(Listener::needs_certificate) {
        site.order_certificate(host);
    }
    site
}

/// For `tailkeeper plan`: which requests that `open` gives to a backend would no longer reach it.
pub fn diversions(object: &Object, open: &Site, wanted: &Site) -> Vec<String> {
    let mut losses = Vec::new();
    for (mount, handler) in open.diverted(wanted) {
        let requests = match mount.strip_suffix('/').filter(|path| !path.is_empty()) {
            Some(path) => format!("below {path:?}"),
            None => format!("for {mount:?}"),
        };
        let fate = if *handler == Handler::FAIL { "get 500" } else { "no longer reach the backend that has them now" };
        losses.push(format!(
            "{object:?}: requests {requests} would {fate}; check its paths, their types and their backends"
        ));
    }
    losses
}

fn feature(listener: &Listener) -> Option<Feature> {
    match listener {
        Listener::Web(WebProtocol::Redirect, ..) => Some(Feature::Redirect),
        Listener::Tcp(_, route) => route.as_ref()?.proxy_protocol.map(|_| Feature::RouteProxyProtocol),
        _ => listener
            .routes()
            .iter()
            .any(|it| matches!(it.action, Action::Redirect(_)))
            .then_some(Feature::RouteRedirect),
    }
}

fn handler(view: &View, route: &Route) -> Handler {
    match &route.action {
        Action::ToService(backend) => match backends::origin(view, backend) {
            Ok(origin) => Handler::proxy(&origin, route.path.mount()),
            Err(_) => Handler::FAIL,
        },
        Action::Forward { address, is_https } => {
            Handler::proxy(&backends::origin_url(*address, *is_https), route.path.mount())
        }
        Action::Redirect(handler) => handler.clone(),
        Action::Fail => Handler::FAIL,
    }
}
