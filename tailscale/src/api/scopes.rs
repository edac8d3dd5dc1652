//! What credentials are allowed to do.

use std::collections::BTreeSet;
use std::fmt;

/// The right to read and write one part of a tailnet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    AuthKeys,
    Devices,
    Services,
}

impl Scope {
    fn as_str(self) -> &'static str {
        match self {
            Self::AuthKeys => "auth_keys",
            Self::Devices => "devices:core",
            Self::Services => "services",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The scopes that came with an access token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scopes(BTreeSet<String>);

impl Scopes {
    /// Reads the `scope` of a token's answer. `None` if that is empty, which says nothing.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let names: BTreeSet<String> = text.split_whitespace().map(str::to_owned).collect();
        if names.is_empty() { None } else { Some(Self(names)) }
    }

    pub fn can_write(&self, scope: Scope) -> bool {
        // Clients made before the scopes were split have `devices`, which covers auth keys too.
        let has_legacy_scope = scope != Scope::Services && self.0.contains("devices");
        self.0.contains("all") || self.0.contains(scope.as_str()) || has_legacy_scope
    }

    pub fn can_read(&self, scope: Scope) -> bool {
        self.can_write(scope) || self.0.contains("all:read") || self.0.contains(&format!("{scope}:read"))
    }
}
