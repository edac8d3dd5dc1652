//! The names that a Gateway answers to, and how well a listener's or route's hostname fits them.

use tailkeeper_api::gateway::Gateway;

use crate::{Lookup, own_domain};

pub struct Host<'a> {
    label: String,
    /// `None` where the tailnet's domain is not known. Then any of Tailscale's fits.
    domain: Option<&'a str>,
    /// Its full name under a domain of one's own.
    pub own_domain: Option<&'a str>,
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
    pub fn of(gateway: &'a Gateway, domain: Option<&'a str>, lookup: &dyn Lookup) -> Self {
        let own_domain = own_domain::of_gateway(gateway, lookup);
        Self { label: gateway.hostname().to_ascii_lowercase(), domain, own_domain }
    }

    /// `None` if the hostname is another. The first label alone stands for the whole name, as on an Ingress.
    pub fn closeness(&self, hostname: Option<&str>) -> Option<Closeness> {
        let Some(hostname) = hostname else { return Some(Closeness::Any) };
        let is_domain = |text: &str| self.domain.map_or(text.ends_with(".ts.net"), |domain| domain == text);
        match hostname.split_once('.') {
            None => (hostname == self.label).then_some(Closeness::Exact),
            Some(("*", rest)) => {
                let suffix = format!(".{rest}");
                let is_above = self.domain.unwrap_or(".ts.net").ends_with(&suffix)
                    || self.own_domain.is_some_and(|own| own.ends_with(&suffix));
                (is_above || is_domain(rest)).then_some(Closeness::Wildcard(hostname.len()))
            }
            Some(_) if self.own_domain == Some(hostname) => Some(Closeness::Exact),
            Some((label, rest)) => (label == self.label && is_domain(rest)).then_some(Closeness::Exact),
        }
    }
}
