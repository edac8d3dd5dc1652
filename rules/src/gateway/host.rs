//! The one name that a Gateway answers to, and how well a listener's or route's hostname fits it.

use tailkeeper_api::gateway::Gateway;

pub struct Host<'a> {
    label: String,
    /// `None` where the tailnet's domain is not known. Then any of Tailscale's fits.
    domain: Option<&'a str>,
}

/// The closer one takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Any,
    /// With its length.
    Wildcard(usize),
    Exact,
}

impl<'a> Host<'a> {
    pub fn of(gateway: &Gateway, domain: Option<&'a str>) -> Self {
        Self { label: gateway.hostname().to_ascii_lowercase(), domain }
    }

    /// `None` if the hostname is another. The first label alone stands for the whole name, as on an Ingress.
    pub fn closeness(&self, hostname: Option<&str>) -> Option<Closeness> {
        let Some(hostname) = hostname else { return Some(Closeness::Any) };
        let is_domain = |text: &str| self.domain.map_or(text.ends_with(".ts.net"), |domain| domain == text);
        match hostname.split_once('.') {
            None => (hostname == self.label).then_some(Closeness::Exact),
            Some(("*", rest)) => {
                let is_above = self.domain.unwrap_or(".ts.net").ends_with(&format!(".{rest}"));
                (is_above || is_domain(rest)).then_some(Closeness::Wildcard(hostname.len()))
            }
            Some((label, rest)) => (label == self.label && is_domain(rest)).then_some(Closeness::Exact),
        }
    }
}
