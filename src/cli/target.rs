//! The kind or object that a command is pointed at.

use std::fmt;
use std::str::FromStr;

use tailkeeper_engine::{Kind, Name};

use crate::base::Subject;
use crate::cache::Listing;
use crate::kinds;

/// The kinds that are shown, in order, with their short names.
pub fn listed() -> impl Iterator<Item = (Kind, &'static str)> {
    kinds::ALL.descriptors().filter_map(|descriptor| match descriptor.listing {
        Listing::Always(short) | Listing::WhenFaulty(short) => Some((descriptor.kind, short)),
        Listing::Never => None,
    })
}

#[derive(Clone)]
pub struct Target {
    kind: Kind,
    namespace: Option<String>,
    name: Option<String>,
}

impl Target {
    pub fn names_one(&self) -> bool {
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
        let mut parts = text.splitn(3, '/');
        // kubectl prints kinds with their group, as in `proxygroup.tailscale.com/ingress`.
        let word = parts.next().and_then(|kind| kind.split('.').next()).unwrap_or_default();
        let is_meant = |(kind, short): &(Kind, &str)| {
            [kind.name, kind.plural, short].iter().any(|name| name.eq_ignore_ascii_case(word))
        };
        let known =
            || format!("the kind must be one of {}", Vec::from_iter(listed().map(|(kind, _)| kind.0.name)).join(", "));
        let (kind, _) = listed().find(is_meant).ok_or_else(known)?;
        let mut rest: Vec<String> = parts.map(str::to_owned).collect();
        Ok(Self { kind, name: rest.pop(), namespace: rest.pop() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Name::new(self.namespace.clone().unwrap_or_default(), self.name.clone().unwrap_or_default());
        write!(f, "{} {:?}", self.kind, name.to_string())
    }
}
