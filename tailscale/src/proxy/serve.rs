//! The serve config: which ports a proxy listens on, and where it sends each path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The proxy puts its own name in place of this.
pub const OWN_DOMAIN: &str = "${TS_CERT_DOMAIN}";

/// By mount point.
pub type Handlers = BTreeMap<String, Handler>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    Proxy(String),
    Redirect(String),
}

impl Handler {
    pub fn redirect_to_https() -> Self {
        Self::Redirect("301:https://${HOST}${REQUEST_URI}".into())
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
    #[serde(untagged)]
    Forward {
        #[serde(rename = "TCPForward")]
        backend: String,
        #[serde(rename = "TerminateTLS")]
        host: String,
        #[serde(rename = "ProxyProtocol")]
        proxy_protocol: u8,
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
        self.tcp.insert(port.to_string(), Listener::Forward { backend, host: host.into(), proxy_protocol: 2 });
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
