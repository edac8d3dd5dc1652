//! The serve config: which ports a proxy listens on, and where it sends each path.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::mounts::{self, Handler, Handlers};

/// The proxy puts its own name in place of this.
pub const OWN_DOMAIN: &str = "${TS_CERT_DOMAIN}";

/// No program can listen there.
const NOWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// A standalone proxy's whole serve config, or one Tailscale Service's entry in a ProxyGroup's.
///
/// Ports are keyed as text, so that they sort as the official operator sorts them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Site {
    #[serde(rename = "TCP", skip_serializing_if = "BTreeMap::is_empty")]
    tcp: BTreeMap<String, Listener>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    web: BTreeMap<String, Web>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    allow_funnel: BTreeMap<String, bool>,
}

/// A site, read without its handlers.
#[derive(Deserialize)]
pub(super) struct Ports {
    #[serde(rename = "TCP", default)]
    tcp: BTreeMap<String, Listener>,
}

impl From<Ports> for Site {
    fn from(Ports { tcp }: Ports) -> Self {
        Self { tcp, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Web {
    handlers: Option<Handlers>,
}

/// What becomes of a path or port that is open, and is to lead somewhere else.
#[derive(Clone, Copy, PartialEq)]
pub enum Changed {
    Follows,
    Fails,
}

/// What becomes of a new path, whose requests a wider one would get.
#[derive(Clone, Copy, PartialEq)]
pub enum Added {
    Fails,
    /// The wider path fails, which takes no room.
    FailsParentPath,
}

impl Site {
    /// Opens a port for HTTPS or plain HTTP.
    pub fn listen(&mut self, host: &str, port: u16, is_tls: bool, handlers: Handlers) {
        self.tcp.insert(port.to_string(), if is_tls { Listener::Https(true) } else { Listener::Http(true) });
        self.web.insert(format!("{host}:{port}"), Web { handlers: (!handlers.is_empty()).then_some(handlers) });
    }

    /// The ports that are open for HTTPS or plain HTTP.
    pub fn web_ports(&self) -> Vec<u16> {
        let web = self.tcp.iter().filter(|(_, listener)| !matches!(listener, Listener::Forward { .. }));
        web.filter_map(|(port, _)| port.parse().ok()).collect()
    }

    /// Replaces the handlers of a web port that is open.
    pub fn set_handlers(&mut self, host: &str, port: u16, handlers: Handlers) {
        if let Some(web) = self.web.get_mut(&format!("{host}:{port}")) {
            web.handlers = if handlers.is_empty() { None } else { Some(handlers) };
        }
    }

    /// The handlers that pass on app capabilities.
    pub fn handlers_with_app_capabilities(&mut self) -> impl Iterator<Item = &mut Handler> {
        let all = self.web.values_mut().flat_map(|web| &mut web.handlers).flat_map(Handlers::values_mut);
        all.filter(|handler| !handler.app_capabilities().is_empty())
    }

    pub fn ports_with_proxy_protocol(&self) -> Vec<u16> {
        let sends_header = |listener: &Listener| matches!(listener, Listener::Forward { proxy_protocol: Some(_), .. });
        self.tcp
            .iter()
            .filter(|(_, listener)| sends_header(listener))
            .filter_map(|(port, _)| port.parse().ok())
            .collect()
    }

    /// Takes out all handlers, and leaves the ports open.
    pub fn clear_handlers(&mut self) {
        for web in self.web.values_mut() {
            web.handlers = None;
        }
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

    /// Listens on a port as `earlier` does, and serves nothing there. The protocol stays, so a proxy takes it in one step.
    pub fn keep_listening(&mut self, earlier: &Self, port: u16) {
        let Some(listener) = earlier.tcp.get(&port.to_string()) else { return };
        if let Listener::Forward { .. } = listener {
            self.forward(port, None, None);
            return;
        }
        self.tcp.insert(port.to_string(), listener.clone());
        for address in earlier.web.keys().filter(|address| address.ends_with(&format!(":{port}"))) {
            self.web.insert(address.clone(), Web { handlers: None });
        }
    }

    /// Only the ports that `earlier` has open for the same protocol.
    pub fn within_ports(mut self, earlier: &Self) -> Self {
        self.hold_back_changed_ports(earlier);
        self.tcp.retain(|port, _| earlier.tcp.contains_key(port));
        self.web.retain(|address, _| earlier.web.contains_key(address));
        self
    }

    /// This site with all closed that `wanted` does not have open, and with nothing opened.
    pub fn closed_to(&self, wanted: &Self, changed: Changed, added: Added) -> Self {
        let mut site = wanted.clone().within_ports(self);
        site.allow_funnel.retain(|address, _| self.allow_funnel.contains_key(address));
        for (port, listener) in &mut site.tcp {
            if changed == Changed::Fails && self.tcp.get(port) != Some(listener) {
                *listener = Listener::Forward { backend: NOWHERE.to_string(), host: None, proxy_protocol: None };
            }
        }
        for (address, web) in &mut site.web {
            let wanted = web.handlers.take().unwrap_or_default();
            let handlers = self.handlers(address).map(|open| closed_paths(open, wanted, changed, added));
            web.handlers = handlers.filter(|handlers| !handlers.is_empty());
        }
        site
    }

    fn handlers(&self, address: &str) -> Option<&Handlers> {
        self.web.get(address)?.handlers.as_ref()
    }

    /// The mount points of `wanted` whose requests this site gives to another backend.
    pub fn diverted<'a>(&self, wanted: &'a Self) -> BTreeMap<&'a str, &'a Handler> {
        let mut diverted = BTreeMap::new();
        for (address, web) in &wanted.web {
            let Some(open) = self.handlers(address) else { continue };
            let all = web.handlers.iter().flatten().map(|(mount, handler)| (mount.as_str(), handler));
            diverted.extend(all.filter(|(mount, handler)| mounts::is_diverted(open, mount, handler)));
        }
        diverted
    }

    /// The tailnet's domain, if a port of a Tailscale Service is for the web.
    pub fn domain(&self) -> Option<&str> {
        let (host, _port) = self.web.keys().next()?.rsplit_once(':')?;
        Some(host.split_once('.')?.1)
    }

    pub fn has_funnel(&self) -> bool {
        !self.allow_funnel.is_empty()
    }

    /// Opens every port to the internet.
    pub fn with_funnel(self) -> Self {
        Self { allow_funnel: self.web.keys().map(|address| (address.clone(), true)).collect(), ..self }
    }
}

fn closed_paths(open: &Handlers, wanted: Handlers, changed: Changed, added: Added) -> Handlers {
    let (mut kept, new): (Handlers, Handlers) = wanted.into_iter().partition(|(mount, _)| open.contains_key(mount));
    for (mount, handler) in &mut kept {
        if changed == Changed::Follows {
            continue;
        }
        // The official operator does not escape paths.
        if open[mount].at(mount).has_same_target(handler) {
            handler.limit_app_capabilities_to(&open[mount]);
        } else {
            *handler = Handler::FAIL;
        }
    }
    // A path that is gone must not open a wider one to its requests.
    for (mount, handler) in open {
        if changed == Changed::Fails
            && !kept.contains_key(mount)
            && mounts::is_diverted(&kept, mount, &handler.at(mount))
        {
            kept.insert(mount.clone(), Handler::FAIL);
        }
    }
    // Wider paths come first, so each new one sees what has been closed above it.
    for (mount, handler) in new {
        let Some((wider, _)) = mounts::serving(&kept, &mount) else { continue };
        if !mounts::is_diverted(&kept, &mount, &handler) {
            continue;
        }
        match added {
            Added::Fails => kept.insert(mount, Handler::FAIL),
            Added::FailsParentPath => kept.insert(wider.clone(), Handler::FAIL),
        };
    }
    kept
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
        let handlers = Handlers::from([("/api".into(), Handler::proxy("http://10.0.0.5:8080", "/api"))]);
        let mut site = Site::default();
        site.listen(OWN_DOMAIN, 443, true, handlers);
        site.listen(OWN_DOMAIN, 80, false, [("/api".into(), Handler::redirect_to_https())].into());
        assert_eq!(
            text(&site.with_funnel()),
            r#"{"TCP":{"443":{"HTTPS":true},"80":{"HTTP":true}},"Web":{"${TS_CERT_DOMAIN}:443":{"Handlers":{"/api":{"Proxy":"http://10.0.0.5:8080/api"}}},"${TS_CERT_DOMAIN}:80":{"Handlers":{"/api":{"Redirect":"301:https://${HOST}${REQUEST_URI}"}}}},"AllowFunnel":{"${TS_CERT_DOMAIN}:443":true,"${TS_CERT_DOMAIN}:80":true}}"#
        );
    }

    /// From entries such as `/=app`. A path with no backend fails.
    fn site(paths: &str) -> Site {
        let handler = |entry: &str| match entry.split_once('=') {
            Some((mount, host)) => (mount.to_owned(), Handler::proxy(&format!("http://{host}"), mount)),
            None => (entry.to_owned(), Handler::FAIL),
        };
        let mut site = Site::default();
        site.listen(OWN_DOMAIN, 443, true, paths.split_whitespace().map(handler).collect());
        site
    }

    #[test]
    fn a_closed_site_opens_nothing_and_hands_no_path_to_a_wider_one() {
        use {Added::*, Changed::Follows};
        for (open, wanted, changed, added, expected) in [
            ("/a=app /old=x", "/a=app", Changed::Fails, Fails, "/a=app"),
            ("/=app /old=app", "/=app", Changed::Fails, Fails, "/=app"),
            ("/=app /old=x", "/=app", Changed::Fails, Fails, "/=app /old"),
            ("/=app /old=x", "/=app", Follows, Fails, "/=app"),
            ("/hook=h /hook/", "/hook=h", Changed::Fails, Fails, "/hook=h /hook/"),
            ("/=app /admin=login", "/=app /admin", Changed::Fails, Fails, "/=app /admin"),
            ("/=app", "/=login", Changed::Fails, Fails, "/"),
            ("/=app", "/=login", Follows, Fails, "/=login"),
            ("/=app", "/=app /admin=login", Changed::Fails, Fails, "/=app /admin"),
            ("/=app", "/=app /same=app", Changed::Fails, Fails, "/=app"),
            ("/a=app", "/a=app /b=new", Changed::Fails, Fails, "/a=app"),
            ("/=app", "/=app /admin=login", Changed::Fails, FailsParentPath, "/"),
            ("/hook=h", "/hook=h /hook/", Changed::Fails, Fails, "/hook=h /hook/"),
        ] {
            let closed = site(open).closed_to(&site(wanted), changed, added);
            assert_eq!(closed, site(expected), "{open} to {wanted}");
            assert_eq!(closed.closed_to(&site(wanted), changed, added), closed, "{open} to {wanted}, again");
        }
    }

    #[test]
    fn funnel_stays_only_if_both_have_it() {
        let has_funnel =
            |open: Site, wanted: Site| open.closed_to(&wanted, Changed::Follows, Added::Fails).has_funnel();
        let (private, public) = (|| site("/=a"), || site("/=a").with_funnel());
        assert!(has_funnel(public(), public()) && !has_funnel(public(), private()) && !has_funnel(private(), public()));
    }

    #[test]
    fn no_handlers_are_null_and_no_site_is_an_empty_object() {
        let mut site = Site::default();
        site.listen("a.ts.net", 443, true, Handlers::new());
        assert_eq!(text(&site), r#"{"TCP":{"443":{"HTTPS":true}},"Web":{"a.ts.net:443":{"Handlers":null}}}"#);
        assert_eq!(text(&Site::default()), "{}");
    }
}
