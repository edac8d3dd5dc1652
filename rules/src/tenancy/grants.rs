//! What the policies that select a namespace grant it, taken together.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use tailkeeper_api::{TenantPolicy, TenantPolicySpec, gateway::Gateway};
use wildmatch::WildMatch;

use super::usage::{Usage, canonical};
use crate::{Lookup, Resource, Settings, finding::quote, gateway, own_domain};

pub(crate) const NAMESPACE: &str = "{namespace}";
/// Keeps a denial short.
const MOST_NAMED: usize = 20;

pub struct Grants<'a> {
    pub(super) namespace: &'a str,
    pub(super) policies: Vec<Arc<TenantPolicy>>,
    pub(super) settings: &'a Settings,
    lookup: &'a dyn Lookup,
}

/// One thing that is not granted.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub(crate) aspect: Aspect,
    pub problem: String,
    /// What is granted. It never tells of another way to the same end.
    pub permitted: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aspect {
    Standalone,
    Funnel,
    Group,
    Hostname,
    Domain,
    Tag,
    Class,
    Target,
    EgressPorts,
}

pub(super) type List = fn(&TenantPolicySpec) -> &[String];

impl<'a> Grants<'a> {
    /// `None` for a namespace that no policy selects, which may use anything.
    pub fn of(namespace: &'a str, settings: &'a Settings, lookup: &'a dyn Lookup) -> Option<Self> {
        let policies = lookup.tenant_policies(namespace);
        (!policies.is_empty()).then_some(Self { namespace, policies, settings, lookup })
    }

    /// Whether what does not fit is to be cut off.
    pub fn revokes(&self) -> bool {
        self.policies.iter().any(|policy| policy.revokes())
    }

    /// All that the object asks for and is not granted. `old` is its version before an update.
    pub fn judge(&self, resource: &Resource, old: Option<&Resource>, lookup: &dyn Lookup) -> Vec<Violation> {
        if let Some(route) = resource.route() {
            // The group of a Gateway that does not admit the route is not for this namespace to learn.
            let mut parents = gateway::parents(route, lookup);
            parents.retain(|it| gateway::Listeners::of(&it.gateway, None, lookup).serving(route, it, lookup).is_ok());
            return parents.iter().filter_map(|parent| self.of_attachment(&parent.gateway)).collect();
        }
        let Some(usage) = Usage::of(resource, self.settings) else { return Vec::new() };
        if gateway::is_foreign(resource, lookup) {
            return Vec::new();
        }
        let mut found = self.violations(&usage);
        found.extend(self.of_own_domain(resource));
        found.extend(self.excesses(resource, &usage, old, lookup));
        found
    }

    /// It is no part of what is stored as served, since a group serves it only while the spec asks for it.
    fn of_own_domain(&self, resource: &Resource) -> Option<Violation> {
        let domain = own_domain::of(resource, self.lookup)?;
        // A group that is not there serves nothing, and may never have a certificate.
        self.lookup.proxy_group(resource.tenant_metadata()?.proxy_group()?)?;
        if self.specs().any(|spec| self.lists(&spec.domains, Aspect::Domain, domain)) {
            return None;
        }
        Some(Violation {
            aspect: Aspect::Domain,
            problem: format!("no TenantPolicy grants this namespace the domain {}", quote(domain)),
            permitted: self.permitted("domains", |spec| &spec.domains, &[]),
        })
    }

    /// A route uses the group that its Gateway names, and any that still serves that Gateway. The name and the tags are
    /// for the Gateway's namespace to be granted.
    pub fn of_attachment(&self, gateway: &Gateway) -> Option<Violation> {
        let mut groups = self.lookup.serving_groups(gateway);
        if let Some(named) = gateway.metadata.proxy_group() {
            groups.push(named.into());
        }
        groups
            .into_iter()
            .find_map(|group| self.first(Aspect::Group, &Usage { group: Some(group), ..Usage::default() }))
    }

    /// Judges a name alone, as of something that is retained.
    pub fn of_hostname(&self, hostname: &str) -> Option<Violation> {
        self.first(Aspect::Hostname, &Usage { hostname: Some(hostname.into()), ..Usage::default() })
    }

    /// Judges tags that an object has, whether or not it asks for them.
    pub fn of_tags(&self, tags: &[String]) -> Option<Violation> {
        self.first(Aspect::Tag, &Usage { tags: tags.into(), ..Usage::default() })
    }

    fn first(&self, aspect: Aspect, usage: &Usage) -> Option<Violation> {
        self.violations(usage).into_iter().find(|violation| violation.aspect == aspect)
    }

    /// Limits aside, as those depend on the namespace's other objects.
    pub fn violations(&self, usage: &Usage) -> Vec<Violation> {
        let Settings { default_tags, default_proxy_class, .. } = self.settings;
        let is_on = |switch: fn(&TenantPolicySpec) -> Option<bool>| self.specs().any(|spec| switch(spec) == Some(true));
        let mut found = Vec::new();
        let mut report = |aspect, what: String, permitted| {
            found.push(Violation {
                aspect,
                problem: format!("no TenantPolicy grants this namespace {what}"),
                permitted,
            })
        };
        if usage.group.is_none() && !is_on(|spec| spec.standalone) {
            let permitted = self.permitted("ProxyGroups", |spec| &spec.proxy_groups, &[]);
            report(Aspect::Standalone, "standalone proxies".into(), permitted);
        }
        if usage.funnel && !is_on(|spec| spec.funnel) {
            report(Aspect::Funnel, "Funnel".into(), "remove the annotation".into());
        }
        type Row<'a> = (Aspect, [&'a str; 2], List, &'a [String], &'a [String]);
        let lists: [Row; 5] = [
            (Aspect::Group, ["ProxyGroup", "ProxyGroups"], |it| &it.proxy_groups, usage.group.as_slice(), &[]),
            (Aspect::Hostname, ["hostname", "hostnames"], |it| &it.hostnames, usage.hostname.as_slice(), &[]),
            (Aspect::Tag, ["tag", "tags"], |it| &it.tags, &usage.tags, default_tags),
            (
                Aspect::Class,
                ["ProxyClass", "ProxyClasses"],
                |it| &it.proxy_classes,
                usage.class.as_slice(),
                default_proxy_class.as_slice(),
            ),
            (Aspect::Target, ["target", "targets"], |it| &it.egress_targets, usage.target.as_slice(), &[]),
        ];
        for (aspect, [one, many], list, values, defaults) in lists {
            let is_granted = |value: &&String| self.specs().any(|spec| self.lists(list(spec), aspect, value));
            for value in values.iter().filter(|value| !defaults.contains(value) && !is_granted(value)) {
                report(aspect, format!("the {one} {}", quote(value)), self.permitted(many, list, defaults));
            }
        }
        found
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &TenantPolicySpec> {
        self.policies.iter().map(|policy| &policy.spec)
    }

    pub(super) fn lists(&self, patterns: &[String], aspect: Aspect, value: &str) -> bool {
        let matches = |pattern: &str| {
            // Most entries are decided by what comes before their first wildcard.
            let (start, rest) = pattern.split_at(pattern.find(['*', '?', '{']).unwrap_or(pattern.len()));
            value.strip_prefix(start).is_some_and(|tail| match rest {
                "" => tail.is_empty(),
                "*" => true,
                _ if rest.starts_with(NAMESPACE) && !tail.starts_with(self.namespace) => false,
                _ => WildMatch::new(&rest.replace(NAMESPACE, self.namespace)).matches(tail),
            }) && !self.is_of_longer_namespace(pattern, value)
        };
        let address = value.parse::<IpAddr>();
        patterns.iter().any(|pattern| match (aspect, &address) {
            (Aspect::Target, Ok(address)) => pattern == "*" || range(pattern).is_some_and(|it| it.contains(address)),
            (Aspect::Target | Aspect::Hostname | Aspect::Domain, _) => {
                matches(&canonical(pattern)) && range(pattern).is_none()
            }
            _ => matches(pattern),
        })
    }

    /// `{namespace}-*` must not give `shop` the names of `shop-eu`.
    fn is_of_longer_namespace(&self, pattern: &str, value: &str) -> bool {
        let Some((before, after)) = pattern.split_once(NAMESPACE) else { return false };
        let (before, after) = (WildMatch::new(before), WildMatch::new(&after.replace(NAMESPACE, "*")));
        // No name on a tailnet is longer, and this bounds the search.
        let cuts = (0..=value.len().min(253)).filter(|cut| value.is_char_boundary(*cut));
        let ends = Vec::from_iter(cuts.clone().filter(|end| after.matches(&value[*end..])));
        cuts.filter(|start| before.matches(&value[..*start])).any(|start| {
            let mut names = ends.iter().filter_map(|end| value.get(start..*end));
            names.any(|name| {
                name.len() > self.namespace.len() && name.contains(self.namespace) && self.lookup.has_namespace(name)
            })
        })
    }

    fn permitted(&self, what: &str, list: List, defaults: &[String]) -> String {
        let entries = self.specs().flat_map(list).chain(defaults);
        let entries = BTreeSet::from_iter(entries.map(|entry| quote(&entry.replace(NAMESPACE, self.namespace))));
        let rest = (entries.len() > MOST_NAMED).then(|| format!("{} more", entries.len() - MOST_NAMED));
        match Vec::from_iter(entries.into_iter().take(MOST_NAMED).chain(rest)).join(", ") {
            none if none.is_empty() => format!("it has been granted no {what}, so ask the cluster's administrators"),
            entries => format!("it may use the {what} {entries}"),
        }
    }
}

/// An entry of `egressTargets` that is a CIDR range or an address.
pub(crate) fn range(entry: &str) -> Option<IpNet> {
    entry.parse().ok().or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from))
}
