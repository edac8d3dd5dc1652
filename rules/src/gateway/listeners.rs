//! Which listeners of a Gateway are served.

use tailkeeper_api::annotations::HOSTNAME;
use tailkeeper_api::gateway::{AllowedKind, GROUP, Gateway, ListenerSpec, RouteKind};

use super::{Closeness, Host, OWN_DOMAINS, Reason, Refusal};
use crate::{FieldPath, Lookup, finding::quote};

/// The most that the CRD allows. It bounds the comparing of each with all others.
const MAX_LISTENERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Https,
    Tcp,
}

pub struct Listeners<'a> {
    pub gateway: &'a Gateway,
    pub host: Host<'a>,
    pub all: Vec<Listener<'a>>,
}

pub struct Listener<'a> {
    pub spec: &'a ListenerSpec,
    pub index: usize,
    protocol: Option<Protocol>,
    /// How closely its hostname names the Gateway. `None` if it is another name.
    pub closeness: Option<Closeness>,
    /// Why its port stays closed.
    pub refusal: Option<Refusal>,
}

impl<'a> Listeners<'a> {
    pub fn of(gateway: &'a Gateway, tailnet_domain: Option<&'a str>, lookup: &dyn Lookup) -> Self {
        let host = Host::of(gateway, tailnet_domain, lookup);
        let specs = gateway.spec.listeners.iter().enumerate().take(MAX_LISTENERS);
        let mut all = Vec::from_iter(specs.map(|(index, spec)| Listener::new(gateway, &host, index, spec)));
        let conflicts = Vec::from_iter(all.iter().map(|listener| all.iter().find_map(|it| listener.conflict(it))));
        for (listener, conflict) in all.iter_mut().zip(conflicts) {
            listener.refusal = listener.refusal.take().or(conflict);
        }
        Self { gateway, host, all }
    }
}

impl<'a> Listener<'a> {
    fn new(gateway: &Gateway, host: &Host, index: usize, spec: &'a ListenerSpec) -> Self {
        let protocol = match spec.protocol.as_str() {
            "HTTP" => Some(Protocol::Http),
            "HTTPS" => Some(Protocol::Https),
            "TCP" => Some(Protocol::Tcp),
            _ => None,
        };
        let closeness = host.closeness(spec.hostname.as_deref());
        let listener = Self { spec, index, protocol, closeness, refusal: None };
        Self { refusal: listener.own_fault(gateway), ..listener }
    }

    pub fn field(&self, name: &'static str) -> FieldPath {
        FieldPath::new("spec.listeners").index(self.index).field(name)
    }

    /// `None` unless it is served.
    pub fn served(&self) -> Option<Protocol> {
        self.protocol.filter(|_| self.refusal.is_none())
    }

    fn own_fault(&self, gateway: &Gateway) -> Option<Refusal> {
        let ListenerSpec { protocol, port, hostname, tls, .. } = self.spec;
        Some(match self.protocol {
            None => {
                let fix = "use HTTP, HTTPS or TCP, which also passes TLS through";
                Refusal::new(
                    Reason::UnsupportedProtocol,
                    self.field("protocol"),
                    format!("{} is not served", quote(protocol)),
                    fix,
                )
            }
            _ if self.closeness.is_none() => {
                let problem = format!("{} is not this Gateway's tailnet name", quote(hostname.as_deref()?));
                let fix = format!(
                    "remove it; a Gateway can have one name under your own domain, whose first label is that of its \
                     annotation {HOSTNAME}, on a ProxyGroup with certificates: see docs/own-domains.md"
                );
                Refusal::new(Reason::UnsupportedValue, self.field("hostname"), problem, fix)
            }
            // The proxies order a certificate for whatever they serve as a site there.
            Some(Protocol::Http) if *port == 443 => Refusal::new(
                Reason::PortUnavailable,
                self.field("port"),
                "443 cannot be plain HTTP",
                "use HTTPS, or another port",
            ),
            Some(Protocol::Https) if tls.mode.as_deref() == Some("Passthrough") => {
                let problem = "an HTTPS listener always terminates TLS";
                Refusal::new(Reason::UnsupportedValue, self.field("tls.mode"), problem, "use the protocol TCP")
            }
            Some(Protocol::Https) if gateway.spec.tls.frontend.is_some() => {
                let fix = "remove it, and limit access in the tailnet's policy";
                Refusal::new(Reason::UnsupportedValue, "spec.tls.frontend", "proxies check no client certificate", fix)
            }
            Some(_) => return None,
        })
    }

    /// A port has one protocol, and all its requests are for one name.
    fn conflict(&self, other: &Self) -> Option<Refusal> {
        if other.index == self.index || other.spec.port != self.spec.port || other.protocol.is_none() {
            return None;
        }
        let (port, name) = (self.spec.port, quote(&other.spec.name));
        if other.protocol != self.protocol {
            let problem = format!("listener {name} has port {port} too, with another protocol");
            return Some(Refusal::new(Reason::ProtocolConflict, self.field("port"), problem, "give each its own port"));
        }
        if other.closeness < self.closeness {
            return None;
        }

        let problem = format!("listener {name} matches the Gateway's one name on port {port} too");
        // The Gateway API lets web listeners differ in their hostname alone, so those are in no conflict.
        let is_distinct = self.protocol != Some(Protocol::Tcp) && other.spec.hostname != self.spec.hostname;
        if is_distinct {
            let fix = "several hostnames on one port are not supported, so keep one listener for each port";
            return Some(Refusal::new(Reason::UnsupportedValue, self.field("port"), problem, fix));
        }
        Some(Refusal::new(Reason::HostnameConflict, self.field("port"), problem, "keep one listener for each port"))
    }

    fn fitting_kind(&self) -> Option<RouteKind> {
        self.protocol.map(|protocol| if protocol == Protocol::Tcp { RouteKind::Tcp } else { RouteKind::Http })
    }

    fn fits(&self, allowed: &AllowedKind) -> bool {
        allowed.group.as_ref().is_none_or(|group| group == GROUP)
            && self.fitting_kind().is_some_and(|kind| kind.as_str() == allowed.kind)
    }

    /// The kind of route that it takes, if any.
    pub fn kind(&self) -> Option<RouteKind> {
        let allowed = &self.spec.allowed_routes.kinds;
        self.fitting_kind().filter(|_| allowed.is_empty() || allowed.iter().any(|it| self.fits(it)))
    }

    pub fn unserved_kind(&self) -> Option<Refusal> {
        let (fitting, allowed) = (self.fitting_kind()?, &self.spec.allowed_routes.kinds);
        let problem =
            format!("{} is not served on this listener", quote(&allowed.iter().find(|it| !self.fits(it))?.kind));
        let fix = format!("list only {}", fitting.as_str());
        Some(Refusal::new(Reason::InvalidRouteKinds, self.field("allowedRoutes.kinds"), problem, fix))
    }

    /// It is served all the same.
    pub fn unread_certificate(&self) -> Option<Refusal> {
        (self.protocol == Some(Protocol::Https) && !self.spec.tls.certificate_refs.is_empty()).then(|| {
            let problem = "is never read, as the proxies have the tailnet's certificate and those of their ProxyGroup";
            Refusal::new(
                Reason::InvalidCertificateRef,
                self.field("tls.certificateRefs"),
                problem,
                format!("remove tls; {OWN_DOMAINS}"),
            )
        })
    }
}
