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
        Listener::Web(.., routes) => {
            let is_shadowed = |index, route: &Route| routes[index + 1..].iter().any(|it| it.path == route.path);
            routes.iter().enumerate().find_map(|(i, route)| of_route(view, route).filter(|_| !is_shadowed(i, route)))
        }
        Listener::AllPorts(service) => (!has_ready_backend(view, &service.metadata.namespace, &service.metadata.name))
            .then(|| problem!(NoBackends, "the Service has no ready endpoint; check its selector and its Pods")),
        Listener::Tcp(..) | Listener::ApiServer => None,
    }
}

fn of_route(view: &View, route: &Route) -> Option<Problem> {
    // Any other route is an object with a status of its own.
    let Action::ToService(backend) = &route.action else { return None };
    let mount = route.path.mount();
    if let Err(why) = origin(view, backend) {
        return Some(problem!(NoBackends, "path {mount:?} answers 500: {why}"));
    }
    let name = &backend.service.as_ref()?.name;
    let why = format_args!("path {mount:?} leads to Service {name:?}, which has no ready endpoint");
    (!has_ready_backend(view, &backend.namespace, name))
        .then(|| problem!(NoBackends, "{why}; check its selector and its Pods"))
}

/// A backend's scheme, address and port, or why it has none. Only a change to those wakes the pass.
pub fn origin(view: &View, backend: &Backend) -> Result<String, String> {
    let ServiceBackend { name, port } = backend.service.as_ref().ok_or("its backend is not a Service; name one")?;
    let wanted = port.clone();
    let found = view.aspect(Kind::SERVICE, &Name::new(&backend.namespace, name), move |object| {
        let service = object.body::<Service>()?;
        let named = || Some(service.spec.ports.iter().find(|offered| offered.name == wanted.name)?.port);
        let number = if wanted.name.is_empty() { Some(wanted.number) } else { named() };
        Some((service.spec.cluster_ip.parse::<IpAddr>().ok(), number))
    });
    let (ip, number) = found.flatten().ok_or_else(|| format!("there is no Service {name:?}; create it"))?;
    let ip = ip.ok_or_else(|| format!("Service {name:?} has no cluster IP; name a Service that has one"))?;
    let number = number.and_then(|number| u16::try_from(number).ok()).filter(|number| *number != 0);
    let number = number.ok_or_else(|| format!("Service {name:?} has no port {:?}; name one that it has", port.name))?;
    Ok(origin_url(SocketAddr::new(ip, number), port.is_https(number.into())))
}
pub fn origin_url(address: SocketAddr, is_https: bool) -> String {
    format!("{}://{address}", if is_https { "https+insecure" } else { "http" })
}

pub fn has_ready_backend(view: &View, namespace: &str, service: &str) -> bool {
    let slices = Index::Slices(Name::new(namespace, service));
    view.members_of_kind::<EndpointSlice>(&slices).any(|slice| slice.endpoints.iter().any(|end| end.is_ready()))
}
