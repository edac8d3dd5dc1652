//! Which rules of a route the proxies can serve.

use tailkeeper_api::annotations::PROXY_PROTOCOL;
use tailkeeper_api::gateway::{Filter, Match, PathMatch, Redirect, Route, RouteKind, Rule};
use tailkeeper_api::{Matching, PathType};

use super::{Reason::UnsupportedValue, Refusal};
use crate::{FieldPath, Segment, app_capabilities, checks::syntax::is_dns_subdomain, finding::quote};

const OWN_GATEWAY: &str = "remove it, or put a gateway of your own behind a Tailscale Service (docs/own-domains.md)";

/// The path as a proxy compares it. `None` for a pattern, and for a path that no request has.
pub fn mount(path: &PathMatch) -> Option<String> {
    if !is_path(path.value()) || !path.is_literal() {
        return None;
    }
    match Matching::of(path.value(), Some(PathType::Prefix)) {
        Matching::Impossible(..) => None,
        plain => Some(without_final_slash(plain.mount())),
    }
}

/// The prefix that the requests for a pattern would have.
pub fn literal_prefix(path: &PathMatch) -> Option<String> {
    let pattern = path.value().trim_start_matches('^');
    pattern.starts_with('/').then(|| without_final_slash(Matching::of(pattern, None).mount()))
}

fn without_final_slash(path: &str) -> String {
    if path == "/" { path } else { path.trim_end_matches('/') }.into()
}

/// Whether a proxy matches only the path itself. It takes one with a final slash for all below it.
pub fn is_exact(path: &PathMatch) -> bool {
    path.type_() == PathMatch::EXACT && (path.value() == "/" || !path.value().ends_with('/'))
}

fn is_path(text: &str) -> bool {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.starts_with('/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-/._~!$&'()*+,;=:@%".contains(c))
        && text.split('%').skip(1).all(is_escape)
}

/// Whether the rule may be there to keep requests from a backend: it has a filter, or leads nowhere.
pub fn is_guard(rule: &Rule) -> bool {
    !rule.filters.is_empty()
        || rule.backend_refs.iter().any(|backend| !backend.filters.is_empty())
        || rule.weighted_backends().next().is_none()
}

/// The version of the PROXY protocol that a TCPRoute asks for.
pub fn proxy_protocol(route: &Route) -> Result<Option<u8>, Refusal> {
    if route.kind != RouteKind::Tcp {
        return Ok(None);
    }
    route.metadata.proxy_protocol().map_err(|other| {
        let problem = format!("{} is no version of the PROXY protocol", quote(other));
        Refusal::new(UnsupportedValue, FieldPath::annotation(PROXY_PROTOCOL), problem, r#"use "1" or "2""#)
    })
}

/// Why the rule with this index is not served. It is served whole or not at all.
pub fn rule_refusals(route: &Route, index: usize, rule: &Rule) -> Vec<Refusal> {
    let (mut found, at) =
        (Found(Vec::from_iter(proxy_protocol(route).err())), FieldPath::new("spec.rules").index(index));
    if route.kind == RouteKind::Http
        && let Some(fault) = app_capabilities::fault(&route.metadata)
    {
        found.add(fault.field, fault.problem, &fault.fix);
    }
    if route.kind == RouteKind::Tcp && index > 0 {
        found.add(at.clone(), "a port leads to one backend, so only the first rule is served", "remove it");
    }
    for (i, it) in rule.matches().iter().enumerate() {
        found.of_match(&at.clone().field("matches").index(i), it);
    }
    for (i, filter) in rule.filters.iter().enumerate() {
        let field = at.clone().field("filters").index(i);
        match filter.redirect().filter(|_| i == 0) {
            Some(redirect) => found.of_redirect(&field.field("requestRedirect"), redirect),
            None => found.of_filter(field, filter),
        }
    }
    for (i, backend) in rule.backend_refs.iter().enumerate() {
        for (j, filter) in backend.filters.iter().enumerate() {
            found.of_filter(at.clone().field("backendRefs").index(i).field("filters").index(j), filter);
        }
    }
    if rule.weighted_backends().nth(1).is_some() {
        let fix = "keep one backend, whose Service may select the Pods of both";
        found.add(at.clone().field("backendRefs"), "proxies cannot split traffic by weight", fix);
    }
    found.of_others(&at, rule.others.keys());
    found.0
}

struct Found(Vec<Refusal>);

impl Found {
    fn add(&mut self, field: FieldPath, problem: impl Into<String>, fix: &str) {
        self.0.push(Refusal::new(UnsupportedValue, field, problem, fix));
    }

    fn of_match(&mut self, at: &FieldPath, it: &Match) {
        if it.path.type_() == PathMatch::EXACT && !is_exact(&it.path) {
            let problem = format!("proxies cannot match {} exactly, as it ends in a slash", quote(it.path.value()));
            self.add(at.clone().field("path.value"), problem, "drop the slash, or use PathPrefix");
        } else if !it.path.is_literal() {
            let problem = format!("proxies match no paths of type {}", quote(it.path.type_()));
            self.add(at.clone().field("path.type"), problem, "use PathPrefix or Exact");
        } else if mount(&it.path).is_none() {
            let problem = format!("{} is no plain path", quote(it.path.value()));
            self.add(
                at.clone().field("path.value"),
                problem,
                "write it like /shop/cart, which as a PathPrefix matches all below it",
            );
        }
        for (field, what, is_set) in [
            ("method", "the method", it.method.is_some()),
            ("headers", "headers", !it.headers.is_empty()),
            ("queryParams", "the query", !it.query_params.is_empty()),
        ] {
            if is_set {
                self.add(at.clone().field(field), format!("proxies cannot match on {what}"), OWN_GATEWAY);
            }
        }
        self.of_others(at, it.others.keys());
    }

    fn of_others<'a>(&mut self, at: &FieldPath, names: impl Iterator<Item = &'a String>) {
        for name in names {
            let field = at.segments().iter().cloned().chain([Segment::Field(name.clone().into())]);
            self.add(field.collect(), "proxies have no such setting", OWN_GATEWAY);
        }
    }

    fn of_filter(&mut self, field: FieldPath, filter: &Filter) {
        self.add(field, format!("proxies cannot apply a filter of type {} here", quote(&filter.type_)), OWN_GATEWAY);
    }

    fn of_redirect(&mut self, at: &FieldPath, redirect: &Redirect) {
        let Redirect { scheme, hostname, path, status_code, .. } = redirect;
        let full_path =
            path.as_ref().map(|it| it.replace_full_path.as_deref().filter(|_| it.type_ == "ReplaceFullPath"));
        for (field, is_served, fix) in [
            ("scheme", scheme.as_deref().is_none_or(|it| ["http", "https"].contains(&it)), "use http or https"),
            ("hostname", hostname.as_deref().is_none_or(is_dns_subdomain), "give a DNS name"),
            ("path", full_path.is_none_or(|it| it.is_some_and(is_path)), "use ReplaceFullPath with a plain path"),
            ("statusCode", status_code.is_none_or(|it| [301, 302, 303, 307, 308].contains(&it)), "use 301 or 302"),
        ] {
            if !is_served {
                self.add(at.clone().field(field), "proxies cannot redirect in this way", fix);
            }
        }
    }
}
