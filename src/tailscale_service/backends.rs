//! Whether the Services behind an object have anything to answer with.

use std::net::{IpAddr, SocketAddr};

use tailkeeper_api::{Service, ServiceBackend};
use tailkeeper_engine::{Kind, Name};

use crate::base::listener::{Action, Backend, Route};
use crate::base::{Listener, Problem, problem};
use crate::cache::{EndpointSlice, Index, View};

/// The first route or Service that leads nowhere.
pub fn problem(view: &View, listeners: &[Listener]) -> Option<Problem> {
    // The web listeners of one object share their routes.
    match listeners.first()? {
        Listener::Web(.., routes) => first_route_problem(view, routes),
        Listener::AllPorts(service) => {
            if has_ready_backend(view, &service.metadata.namespace, &service.metadata.name) {
                return None;
            }
            Some(problem!(NoBackends, "the Service has no ready endpoint; check its selector and its Pods"))
        }
        Listener::Tcp(..) | Listener::ApiServer => None,
    }
}

fn first_route_problem(view: &View, routes: &[Route]) -> Option<Problem> {
    for (index, route) in routes.iter().enumerate() {
        let Some(problem) = route_problem(view, route) else { continue };
        // Of two routes with the same path, the later gets the requests.
        let is_shadowed = routes.iter().skip(index + 1).any(|later| later.path == route.path);
        if !is_shadowed {
            return Some(problem);
        }
    }
    None
}

fn route_problem(view: &View, route: &Route) -> Option<Problem> {
    // Any other route is an object with a status of its own.
    let Action::ToService(backend) = &route.action else { return None };
    let mount = route.path.mount();
    if let Err(why) = origin(view, backend) {
        return Some(problem!(NoBackends, "path {mount:?} answers 500: {why}"));
    }

    let name = &backend.service.as_ref()?.name;
    if has_ready_backend(view, &backend.namespace, name) {
        return None;
    }
    Some(problem!(
        NoBackends,
        "path {mount:?} leads to Service {name:?}, which has no ready endpoint; check its selector and its Pods"
    ))
}

/// The parts of a Service that a backend's origin is made of.
#[derive(Hash)]
struct Target {
    cluster_ip: Option<IpAddr>,
    port: Option<i32>,
}

/// A backend's scheme, address and port, or why it has none. Only a change to those wakes the pass.
pub fn origin(view: &View, backend: &Backend) -> Result<String, String> {
    let Some(ServiceBackend { name, port }) = &backend.service else {
        return Err("its backend is not a Service; name one".into());
    };

    let wanted = port.clone();
    let target = view.aspect(Kind::SERVICE, &Name::new(&backend.namespace, name), move |object| {
        let service = object.body::<Service>()?;
        let port = wanted.find_in(&service).map(|offered| offered.port);
        Some(Target { cluster_ip: service.spec.cluster_ip.parse().ok(), port })
    });

    let Some(target) = target.flatten() else {
        return Err(format!("there is no Service {name:?}; create it"));
    };
    let Some(ip) = target.cluster_ip else {
        return Err(format!("Service {name:?} has no cluster IP; name a Service that has one"));
    };
    let Some(number) = target.port.and_then(valid_port) else {
        return Err(format!("Service {name:?} has no TCP port {port}; name one that it has"));
    };
    Ok(origin_url(SocketAddr::new(ip, number), port.is_https(number.into())))
}

fn valid_port(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|number| *number != 0)
}

/// A backend's URL as a serve config has it. A backend's certificate is not verified.
pub fn origin_url(address: SocketAddr, is_https: bool) -> String {
    let scheme = if is_https { "https+insecure" } else { "http" };
    format!("{scheme}://{address}")
}

/// Whether any EndpointSlice of the Service has a ready endpoint.
pub fn has_ready_backend(view: &View, namespace: &str, service: &str) -> bool {
    let mut slices = view.members_of_kind::<EndpointSlice>(&Index::Slices(Name::new(namespace, service)));
    slices.any(|slice| slice.endpoints.iter().any(|endpoint| endpoint.is_ready()))
}
