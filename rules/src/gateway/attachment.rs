//! Which listeners a route is attached to.

use tailkeeper_api::gateway::{Route, RouteKind, RouteSelector};

use super::{Closeness, Listener, Listeners, OWN_DOMAINS, Parent, Reason, Refusal};
use crate::{Lookup, finding::quote};

impl Listeners<'_> {
    /// The listeners that take the route through this parent, and are served.
    pub fn serving(&self, route: &Route, parent: &Parent, lookup: &dyn Lookup) -> Result<Vec<&Listener<'_>>, Refusal> {
        let mut listeners = self.attach(route, parent, lookup)?;
        listeners.retain(|listener| listener.served().is_some());
        if listeners.is_empty() {
            let problem = format!("Gateway {} has no listener there that is served", quote(&parent.reference.name));
            return Err(Refusal::new(Reason::NoMatchingParent, parent.field(), problem, "see the Gateway's status"));
        }
        Ok(listeners)
    }

    /// The listeners that take the route through this parent, even refused ones. A refusal tells nothing of the Gateway
    /// but what the route asked, since the two may be in different namespaces.
    pub fn attach(&self, route: &Route, parent: &Parent, lookup: &dyn Lookup) -> Result<Vec<&Listener<'_>>, Refusal> {
        let (reference, kind) = (parent.reference, route.kind.as_str());
        let mut listeners = Vec::from_iter(&self.all);
        let mut keep = |test: &dyn Fn(&Listener) -> bool, reason, lack: &str, fix: &str| {
            listeners.retain(|listener| test(listener));
            let problem = || format!("Gateway {} has no listener {lack}", quote(&reference.name));
            if listeners.is_empty() { Err(Refusal::new(reason, parent.field(), problem(), fix)) } else { Ok(()) }
        };
        let is_named = |it: &Listener| {
            reference.section_name.as_ref().is_none_or(|name| *name == it.spec.name)
                && reference.port.is_none_or(|port| port == it.spec.port)
        };
        keep(&is_named, Reason::NoMatchingParent, "with that sectionName and port", "name one that it has")?;
        let kind_fix = match route.kind {
            RouteKind::Http | RouteKind::Tcp => "name a listener of a fitting protocol",
            RouteKind::Grpc => "use an HTTPRoute, which carries gRPC too",
            RouteKind::Tls => "use a TCPRoute",
            RouteKind::Udp => "expose the Service itself",
        };
        keep(
            &|it| it.kind() == Some(route.kind),
            Reason::NotAllowedByListeners,
            &format!("there for a {kind}"),
            kind_fix,
        )?;
        let (lack, fix) = ("there that admits this namespace", "ask its owner to change allowedRoutes.namespaces");
        keep(&|it| self.admits(it, &route.metadata.namespace, lookup), Reason::NotAllowedByListeners, lack, fix)?;
        let fix = format!("remove spec.hostnames, or give the Gateway's tailnet name; {OWN_DOMAINS}");
        let is_for_us = self.closeness_of(route).is_some();
        // A listener for a name that is not the Gateway's shares no hostname with a route for the Gateway's name.
        let shares_hostname = |it: &Listener| is_for_us && (it.closeness.is_some() || route.spec.hostnames.is_empty());
        keep(&shares_hostname, Reason::NoMatchingListenerHostname, "for any of this route's hostnames", &fix)?;
        Ok(listeners)
    }

    fn admits(&self, listener: &Listener, namespace: &str, lookup: &dyn Lookup) -> bool {
        let allowed = &listener.spec.allowed_routes.namespaces;
        match (allowed.from.as_deref(), &allowed.selector) {
            (Some("All"), _) => true,
            (Some("Same") | None, _) => namespace == self.gateway.metadata.namespace,
            (Some("Selector"), Some(RouteSelector::Valid(selector))) => lookup.is_selected(namespace, selector),
            _ => false,
        }
    }

    /// How closely the route's hostnames name the Gateway. `None` if all are other names.
    pub fn closeness_of(&self, route: &Route) -> Option<Closeness> {
        match &route.spec.hostnames[..] {
            [] => Some(Closeness::Any),
            hostnames => hostnames.iter().filter_map(|hostname| self.host.closeness(Some(hostname))).max(),
        }
    }
}
