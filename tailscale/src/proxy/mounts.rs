//! Where a proxy sends each path.
//!
//! It looks for the request's very path among the mount points. Then it cleans the path and goes up it, trying `/a/` before `/a`.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// By mount point.
pub type Handlers = BTreeMap<String, Handler>;

/// All that cannot stand for itself in a URL's path.
const ESCAPED: &AsciiSet = &{
    let (mut set, plain, mut i) = (NON_ALPHANUMERIC.complement().complement(), b"-._~!$&'()*+,;=:@/", 0);
    while i < plain.len() {
        set = set.remove(plain[i]);
        i += 1;
    }
    set
};
/// The mount point for all paths but `/`.
const BELOW_ROOT: &str = "//";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handler {
    Redirect(String),
    #[serde(untagged)]
    Proxy(Proxy),
    #[serde(untagged)]
    Empty(Empty),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proxy {
    #[serde(rename = "Proxy")]
    url: String,
    /// The caller's app capabilities that the backend is told of.
    #[serde(rename = "AcceptAppCaps", default, skip_serializing_if = "Vec::is_empty")]
    app_capabilities: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

impl Handler {
    /// A proxy answers 500 where a handler says nothing.
    pub const FAIL: Self = Self::Empty(Empty {});

    /// `origin` is a scheme, an address and a port. A proxy strips the mount point from a request, and the URL puts it back.
    pub fn proxy(origin: &str, mount: &str) -> Self {
        let path = if mount == BELOW_ROOT { "/" } else { mount };
        let url = format!("{origin}{}", utf8_percent_encode(path, ESCAPED));
        Self::Proxy(Proxy { url, app_capabilities: Vec::new() })
    }

    /// Has a handler that leads to a backend pass on these of the caller's app capabilities.
    pub fn with_app_capabilities(mut self, names: &[String]) -> Self {
        if let Self::Proxy(proxy) = &mut self {
            proxy.app_capabilities = names.to_vec();
        }
        self
    }

    pub fn app_capabilities(&self) -> &[String] {
        if let Self::Proxy(proxy) = self { &proxy.app_capabilities } else { &[] }
    }

    /// Passes on no app capability that `other` does not.
    pub fn limit_app_capabilities_to(&mut self, other: &Self) {
        if let Self::Proxy(proxy) = self {
            proxy.app_capabilities.retain(|name| other.app_capabilities().contains(name));
        }
    }

    /// Whether both send a request to the same place, whatever they tell it of the caller.
    pub fn has_same_target(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Proxy(own), Self::Proxy(other)) => own.url == other.url,
            _ => self == other,
        }
    }

    pub fn redirect_to_https() -> Self {
        Redirect { status: 301, scheme: "https", host: None, port: None, path: None }.into()
    }

    /// The handler that does the same at another mount point.
    pub fn at(&self, mount: &str) -> Self {
        let Self::Proxy(Proxy { url, app_capabilities }) = self else { return self.clone() };
        let path_start = url.match_indices('/').nth(2).map_or(url.len(), |(index, _)| index);
        Self::proxy(&url[..path_start], mount).with_app_capabilities(app_capabilities)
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

/// A path without a final slash, and all wider ones.
pub fn prefixes(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| {
        let (wider, _) = path.rsplit_once('/').filter(|_| *path != "/")?;
        Some(if wider.is_empty() { "/" } else { wider })
    })
}

/// The entry that gets the requests for a mount point: its own, or else the nearest.
pub fn serving<'a>(handlers: &'a Handlers, mount: &str) -> Option<(&'a String, &'a Handler)> {
    if let Some(own) = handlers.get_key_value(mount) {
        return Some(own);
    }
    let path = mount.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(mount);
    prefixes(path).find_map(|path| handlers.get_key_value(&format!("{path}/")).or_else(|| handlers.get_key_value(path)))
}

/// Adds paths that match only themselves to `prefixes`. What is below each goes where it went before, or fails.
pub fn with_exact_paths(prefixes: Handlers, exact: Handlers) -> Handlers {
    let mut added = Vec::new();
    for (path, handler) in exact {
        let below = format!("{path}/");
        let wider = serving(&prefixes, &below).map_or(Handler::FAIL, |(_, wider)| wider.at(&below));
        added.extend([(below, wider), (path, handler)]);
    }
    prefixes.into_iter().chain(added).collect()
}

/// Whether `handlers` give the requests for a mount point to a backend that `wanted` does not stand for.
pub fn is_diverted(handlers: &Handlers, mount: &str, wanted: &Handler) -> bool {
    let Some((_, now @ Handler::Proxy(_))) = serving(handlers, mount) else { return false };
    !now.at(mount).has_same_target(wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn handlers(entries: &[(&str, &str)]) -> Handlers {
        entries
            .iter()
            .map(|(mount, host)| (mount.to_string(), Handler::proxy(&format!("http://{host}"), mount)))
            .collect()
    }

    #[test]
    fn a_path_stays_text_in_the_url() {
        for (mount, url) in [
            ("/a b?c#d", "http://h/a%20b%3Fc%23d"),
            ("/%zz\n", "http://h/%25zz%0A"),
            ("/café", "http://h/caf%C3%A9"),
            ("/odata/$metadata(1):@x", "http://h/odata/$metadata(1):@x"),
        ] {
            assert_eq!(json!(Handler::proxy("http://h", mount)), json!({ "Proxy": url }));
        }
    }

    #[test]
    fn what_is_below_an_exact_path_goes_to_the_wider_rule_or_fails() {
        let exact = handlers(&[("/", "root"), ("/a/hook", "hook"), ("/a/hook/x", "x")]);
        let served = with_exact_paths(handlers(&[("/a", "a")]), exact.clone());
        let mut expected = handlers(&[("/a", "a"), ("/a/hook/", "a"), ("/a/hook/x/", "a")]);
        expected.extend(exact.into_iter().chain([("//".into(), Handler::FAIL)]));
        assert_eq!(served, expected);

        let served = with_exact_paths(handlers(&[("/", "app")]), handlers(&[("/", "login")]));
        assert_eq!(json!(served["//"]), json!({ "Proxy": "http://app/" }));
    }
}
