//! The serve config: which ports a proxy listens on, and where it sends each path.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

/// The proxy puts its own name in place of this.
pub const OWN_DOMAIN: &str = "${TS_CERT_DOMAIN}";

/// No program can listen there.
const NOWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// By mount point.
pub type Handlers = BTreeMap<String, Handler>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    Proxy(String),
    Redirect(String),
    #[serde(untagged)]
    Empty(Empty),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

impl Handler {
    /// A proxy answers 500 where a handler says nothing.
    pub const FAIL: Self = Self::Empty(Empty {});

    pub fn redirect_to_https() -> Self {
        Redirect { status: 301, scheme: "https", host: None, port: None, path: None }.into()
    }
}

/// An absent host or path is the request's own.
pub struct Redirect<'a> {
    pub status: u16,
    pub scheme: &'a str,
    pub host: Option<&'a str>,
    pub port: Option<u16>,
    pub path: Option<&'a str>,
}

impl From<Redirect<'_>> for Handler {
    fn from(Redirect { status, scheme, host, port, path }: Redirect) -> Self {
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let (host, path) = (host.unwrap_or("${HOST}"), path.unwrap_or("${REQUEST_URI}"));
        Self::Redirect(format!("{status}:{scheme}://{host}{port}{path}"))
    }
}

/// A mount point and all wider ones, in the order that a proxy tries them.
pub fn prefixes(mount: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(mount), |mount| {
        let (wider, _) = mount.rsplit_once('/').filter(|_| *mount != "/")?;
        Some(if wider.is_empty() { "/" } else { wider })
    })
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
    #[serde(untagged)]
    Forward {
        #[serde(rename = "TCPForward")]
        backend: String,
        #[serde(rename = "TerminateTLS", skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(rename = "ProxyProtocol", skip_serializing_if = "Option::is_none")]
        proxy_protocol: Option<u8>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Web {
    handlers: Option<Handlers>,
}

impl Site {
    /// Opens a port for HTTPS or plain HTTP.
    pub fn listen(&mut self, host: &str, port: u16, is_tls: bool, handlers: Handlers) {
        self.tcp.insert(port.to_string(), if is_tls { Listener::Https(true) } else { Listener::Http(true) });
        self.web.insert(format!("{host}:{port}"), Web { handlers: (!handlers.is_empty()).then_some(handlers) });
    }

    /// Opens a port that ends TLS, and passes each connection on after a header with the caller's address.
    pub fn pass_on(&mut self, host: &str, port: u16, backend: String) {
        self.tcp
            .insert(port.to_string(), Listener::Forward { backend, host: Some(host.into()), proxy_protocol: Some(2) });
    }

    /// Opens a port that passes each connection on as it is, or with no backend closes it again.
    pub fn forward(&mut self, port: u16, backend: Option<SocketAddr>, proxy_protocol: Option<u8>) {
        let backend = backend.unwrap_or(NOWHERE).to_string();
        self.tcp.insert(port.to_string(), Listener::Forward { backend, host: None, proxy_protocol });
    }

    /// A group orders certificates only for what it has under port 443, whether or not that port is open.
    pub fn order_certificate(&mut self, host: &str) {
        self.web.entry(format!("{host}:443")).or_insert(Web { handlers: None });
    }

    /// The ports that `other` lacks, or uses for another protocol.
    pub fn ports_closed_in(&self, other: &Self) -> Vec<u16> {
        let closed =
            self.tcp.iter().filter(|(port, own)| other.tcp.get(*port).map(discriminant) != Some(discriminant(*own)));
        closed.filter_map(|(port, _)| port.parse().ok()).collect()
    }

    /// Leaves out each port that `earlier` uses for another protocol. A proxy exits if one changes in a single step.
    pub fn hold_back_changed_ports(&mut self, earlier: &Self) {
        let has_changed = |port: &String, now: &mut Listener| {
            earlier.tcp.get(port).is_some_and(|before| discriminant(before) != discriminant(now))
        };
        for (port, _) in self.tcp.extract_if(.., has_changed) {
            self.web.retain(|address, _| address.rsplit(':').next() != Some(&port));
        }
    }

    /// Fails the requests for a mount point, through the nearest one that there is. It never makes the site larger.
    pub fn close(&mut self, host: &str, port: u16, mount: &str) {
        let Some(Web { handlers: Some(handlers) }) = self.web.get_mut(&format!("{host}:{port}")) else { return };
        if let Some(nearest) = prefixes(mount).find(|prefix| handlers.contains_key(*prefix)) {
            handlers.insert(nearest.into(), Handler::FAIL);
        }
    }

    /// Only the ports that `earlier` has open for the same protocol.
    pub fn within_ports(mut self, earlier: &Self) -> Self {
        self.hold_back_changed_ports(earlier);
        self.tcp.retain(|port, _| earlier.tcp.contains_key(port));
        self.web.retain(|address, _| earlier.web.contains_key(address));
        self
    }

    /// Only the ports and paths that `earlier` has too.
    pub fn within(mut self, earlier: &Self) -> Self {
        self.tcp.retain(|port, _| earlier.tcp.contains_key(port));
        self.web.retain(|address, web| {
            let Some(earlier) = earlier.web.get(address) else { return false };
            let had = |mount: &String| earlier.handlers.as_ref().is_some_and(|it| it.contains_key(mount));
            web.handlers.iter_mut().for_each(|handlers| handlers.retain(|mount, _| had(mount)));
            web.handlers.take_if(|handlers| handlers.is_empty());
            true
        });
        self
    }

    /// Opens every port to the internet.
    pub fn with_funnel(self) -> Self {
        Self { allow_funnel: self.web.keys().map(|address| (address.clone(), true)).collect(), ..self }
    }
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
        let mut site = Site::default();
        site.listen(OWN_DOMAIN, 443, true, handlers);
        site.listen(OWN_DOMAIN, 80, false, [("/api".into(), Handler::redirect_to_https())].into());
        assert_eq!(
            text(&site.with_funnel()),
            r#"{"TCP":{"443":{"HTTPS":true},"80":{"HTTP":true}},"Web":{"${TS_CERT_DOMAIN}:443":{"Handlers":{"/api":{"Proxy":"http://10.0.0.5:8080/api"}}},"${TS_CERT_DOMAIN}:80":{"Handlers":{"/api":{"Redirect":"301:https://${HOST}${REQUEST_URI}"}}}},"AllowFunnel":{"${TS_CERT_DOMAIN}:443":true,"${TS_CERT_DOMAIN}:80":true}}"#
        );
    }

    #[test]
    fn no_handlers_are_null_and_no_site_is_an_empty_object() {
        let mut site = Site::default();
        site.listen("a.ts.net", 443, true, Handlers::new());
        assert_eq!(text(&site), r#"{"TCP":{"443":{"HTTPS":true}},"Web":{"a.ts.net:443":{"Handlers":null}}}"#);
        assert_eq!(text(&Site::default()), "{}");
    }
}
