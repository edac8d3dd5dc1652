//! The serve config: which ports a proxy listens on, and where it sends each path.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use tailkeeper_api::{Ingress, KeptPath, PathType, Service, ServiceBackend};

use crate::cache::View;
use crate::cluster::{Kind, Name};
use crate::writer::Notice;

/// The proxy puts its own name in place of this.
pub const OWN_DOMAIN: &str = "${TS_CERT_DOMAIN}";
const REDIRECT: &str = "301:https://${HOST}${REQUEST_URI}";

/// By mount point.
pub type Handlers = BTreeMap<String, Handler>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    Proxy(String),
    Redirect(String),
}

/// What port 80 does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlainHttp {
    Closed,
    Redirect,
    Serve,
}

impl PlainHttp {
    pub fn of(ingress: &Ingress) -> Self {
        match (ingress.http_endpoint(), ingress.http_redirect()) {
            (true, _) => Self::Serve,
            (_, true) => Self::Redirect,
            _ => Self::Closed,
        }
    }

    /// The ports that are open, in the order of status.
    pub fn ports(self) -> &'static [u16] {
        if self == Self::Closed { &[443] } else { &[443, 80] }
    }
}

/// A standalone proxy's whole serve config, or one Tailscale Service's entry in a ProxyGroup's.
///
/// Ports are keyed as text, so that they sort as the official operator sorts them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Site {
    #[serde(rename = "TCP", skip_serializing_if = "BTreeMap::is_empty")]
    tcp: BTreeMap<String, Listener>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    web: BTreeMap<String, Web>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    allow_funnel: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Listener {
    Https(bool),
    Http(bool),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Web {
    handlers: Option<Handlers>,
}

impl Site {
    pub fn new(host: &str, handlers: Handlers, plain: PlainHttp) -> Self {
        let mut site = Self::default();
        let on_80 = match plain {
            PlainHttp::Closed => None,
            PlainHttp::Serve => Some(handlers.clone()),
            PlainHttp::Redirect => {
                Some(handlers.keys().map(|mount| (mount.clone(), Handler::Redirect(REDIRECT.into()))).collect())
            }
        };
        let ports = [(443, Listener::Https(true), Some(handlers)), (80, Listener::Http(true), on_80)];
        for (port, listener, handlers) in ports {
            let Some(handlers) = handlers else { continue };
            site.tcp.insert(port.to_string(), listener);
            site.web.insert(format!("{host}:{port}"), Web { handlers: (!handlers.is_empty()).then_some(handlers) });
        }
        site
    }

    /// Opens every port to the internet.
    pub fn with_funnel(self) -> Self {
        Self { allow_funnel: self.web.keys().map(|address| (address.clone(), true)).collect(), ..self }
    }
}

/// What an Ingress's paths come to.
#[derive(Debug, Default)]
pub struct Routing {
    pub handlers: Handlers,
    /// Why a rule or path is skipped, or is not served as written.
    pub notices: Vec<Notice>,
}

impl Routing {
    /// `tailnet_domain` is as for [`Ingress::kept_paths`]. Only a backend's address and ports wake the pass.
    pub fn of(view: &View, ingress: &Ingress, tailnet_domain: Option<&str>) -> Self {
        let mut routing = Self::default();
        let kept = ingress.kept_rules(tailnet_domain);
        let rules = ingress.spec.rules.iter().enumerate();
        for (_, rule) in rules.filter(|(i, _)| kept.binary_search_by_key(i, |(kept, _)| *kept).is_err()) {
            routing.skip(format!("the rule for {:?} is skipped, as that is not this Ingress's name", rule.host));
        }
        for path in ingress.kept_paths(tailnet_domain) {
            routing.add(view, &ingress.metadata.namespace, &path);
        }
        routing
    }

    fn add(&mut self, view: &View, namespace: &str, path: &KeptPath) {
        let mount = path.mount;
        if path.path_type == Some(PathType::Exact) {
            let message = format_args!("path {mount:?} is Exact, but all below it is served too; make it a Prefix");
            self.notices.push(Notice::new("UnsupportedPathTypeExact", message));
        }
        let origin = match &path.backend.service {
            Some(backend) => origin(view, namespace, backend),
            None => Err("its backend is not a Service; name one".into()),
        };
        match origin {
            // The proxy strips the mount point from a request, and the suffix puts it back.
            Ok(origin) => drop(self.handlers.insert(mount.into(), Handler::Proxy(format!("{origin}{mount}")))),
            Err(why) => self.skip(format!("path {mount:?} is skipped: {why}")),
        }
    }

    fn skip(&mut self, why: String) {
        self.notices.push(Notice::new("InvalidIngressBackend", why));
    }
}

/// The scheme, address and port of a backend, or why it has none.
fn origin(view: &View, namespace: &str, backend: &ServiceBackend) -> Result<String, String> {
    let (name, port) = (&backend.name, &backend.port);
    let wanted = port.clone();
    let found = view.aspect(Kind::Service, &Name::new(namespace, name), move |object| {
        let service = object.body::<Service>()?;
        let named = || Some(service.spec.ports.iter().find(|offered| offered.name == wanted.name)?.port);
        let number = if wanted.name.is_empty() { Some(wanted.number) } else { named() };
        Some((service.spec.cluster_ip.parse::<IpAddr>().ok(), number))
    });
    let (ip, number) = found.flatten().ok_or_else(|| format!("there is no Service {name:?}; create it"))?;
    let ip = ip.ok_or_else(|| format!("Service {name:?} has no cluster IP; name a Service that has one"))?;
    let number = number.and_then(|number| u16::try_from(number).ok()).filter(|number| *number != 0);
    let number = number.ok_or_else(|| format!("Service {name:?} has no port {:?}; name one that it has", port.name))?;
    let scheme = if number == 443 || port.name == "https" { "https+insecure" } else { "http" };
    Ok(format!("{scheme}://{}", SocketAddr::new(ip, number)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::to_json;

    fn text(site: &Site) -> String {
        String::from_utf8(to_json(site)).unwrap()
    }

    #[test]
    fn a_site_has_the_official_form() {
        let handlers = Handlers::from([("/api".into(), Handler::Proxy("http://10.0.0.5:8080/api".into()))]);
        assert_eq!(
            text(&Site::new(OWN_DOMAIN, handlers, PlainHttp::Redirect).with_funnel()),
            r#"{"TCP":{"443":{"HTTPS":true},"80":{"HTTP":true}},"Web":{"${TS_CERT_DOMAIN}:443":{"Handlers":{"/api":{"Proxy":"http://10.0.0.5:8080/api"}}},"${TS_CERT_DOMAIN}:80":{"Handlers":{"/api":{"Redirect":"301:https://${HOST}${REQUEST_URI}"}}}},"AllowFunnel":{"${TS_CERT_DOMAIN}:443":true,"${TS_CERT_DOMAIN}:80":true}}"#
        );
    }

    #[test]
    fn no_handlers_are_null_and_no_site_is_an_empty_object() {
        let site = Site::new("a.ts.net", Handlers::new(), PlainHttp::Closed);
        assert_eq!(text(&site), r#"{"TCP":{"443":{"HTTPS":true}},"Web":{"a.ts.net:443":{"Handlers":null}}}"#);
        assert_eq!(text(&Site::default()), "{}");
    }
}
