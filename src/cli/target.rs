//! The kind or object that a command is pointed at.

use std::fmt;
use std::str::FromStr;

use tailkeeper_engine::{Kind, Name};

use crate::base::Subject;
use crate::cache::Listing;
use crate::kinds;

/// A kind that the commands show, and accept as a target.
pub struct ListedKind {
    pub kind: Kind,
    short_name: &'static str,
}

impl ListedKind {
    fn is_called(&self, word: &str) -> bool {
        [self.kind.name, self.kind.plural, self.short_name].iter().any(|name| name.eq_ignore_ascii_case(word))
    }
}

/// The kinds that the commands show, in the order in which they are shown.
pub fn listed_kinds() -> impl Iterator<Item = ListedKind> {
    kinds::ALL.descriptors().filter_map(|descriptor| match descriptor.listing {
        Listing::Always(short_name) | Listing::WhenFaulty(short_name) => {
            Some(ListedKind { kind: descriptor.kind, short_name })
        }
        Listing::Never => None,
    })
}

/// A kind or one object, written as `KIND`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Clone)]
pub struct Target {
    kind: Kind,
    namespace: Option<String>,
    name: Option<String>,
}

impl Target {
    /// Whether it names an object, rather than a whole kind.
    pub fn has_name(&self) -> bool {
        self.name.is_some()
    }

    pub fn matches(&self, subject: &Subject) -> bool {
        let Subject::Parent(kind, found) = subject else { return false };
        *kind == self.kind
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == found.namespace)
            && self.name.as_ref().is_none_or(|name| *name == found.name)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, object)) = text.split_once('/') else {
            return Ok(Self { kind: parse_kind(text)?, namespace: None, name: None });
        };
        let kind = parse_kind(kind)?;
        match object.split_once('/') {
            Some((namespace, name)) => Ok(Self { kind, namespace: Some(namespace.into()), name: Some(name.into()) }),
            None => Ok(Self { kind, namespace: None, name: Some(object.into()) }),
        }
    }
}

fn parse_kind(text: &str) -> Result<Kind, String> {
    // kubectl prints kinds with their group, as in `proxygroup.tailscale.com/ingress`.
    let word = text.split('.').next().unwrap_or_default();
    if let Some(listed) = listed_kinds().find(|listed| listed.is_called(word)) {
        return Ok(listed.kind);
    }
    let known: Vec<&str> = listed_kinds().map(|listed| listed.kind.name).collect();
    Err(format!("the kind must be one of {}", known.join(", ")))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Name::new(self.namespace.clone().unwrap_or_default(), self.name.clone().unwrap_or_default());
        write!(f, "{} {:?}", self.kind, name.to_string())
    }
}
