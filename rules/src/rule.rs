//! Rule ids, which users see in messages and switch rules off by.

use std::{fmt, str::FromStr};

use crate::{
    RuleId, Verdict,
    finding::{nearest, quote},
};

/// One row of the catalogue.
pub(crate) struct Entry {
    pub id: &'static str,
    pub verdict: Verdict,
    pub topic: &'static str,
    pub applies_to: &'static str,
    pub why: &'static str,
    pub fix: &'static str,
}

macro_rules! catalogue {
    ($($topic:literal {
        $($variant:ident = $id:literal, $verdict:ident, on $on:literal, why $why:literal, fix $fix:literal;)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum RuleId {
            $($(#[doc = $why] $variant,)*)*
        }

        impl RuleId {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub(crate) fn entry(self) -> &'static $crate::rule::Entry {
                match self {
                    $($(Self::$variant => &$crate::rule::Entry {
                        id: $id,
                        verdict: Verdict::$verdict,
                        topic: $topic,
                        applies_to: $on,
                        why: $why,
                        fix: $fix,
                    },)*)*
                }
            }
        }
    };
}
pub(crate) use catalogue;

impl RuleId {
    pub fn as_str(self) -> &'static str {
        self.entry().id
    }

    pub fn verdict(self) -> Verdict {
        self.entry().verdict
    }

    /// Whether it speaks when another object is not found, which proves nothing where only some are known.
    pub fn is_about_absence(self) -> bool {
        matches!(
            self,
            Self::IngressBackendMissing
                | Self::PolicyGroupUnusable
                | Self::ProxyClassMissing
                | Self::ProxyClassMonitorCrdMissing
                | Self::ProxyGroupAuthAccountMissing
                | Self::ProxyGroupMissing
                | Self::RouteBackendMissing
                | Self::RouteNotAttached
                | Self::SecretMissing
                | Self::TailnetMissing
        )
    }

    /// Whether it speaks when another object wants the same thing, which matters only if both are applied.
    pub fn is_about_rivals(self) -> bool {
        matches!(
            self,
            Self::DeviceHostnameDuplicate
                | Self::DnsConfigSingleton
                | Self::HaHostnameDuplicate
                | Self::HostnameAcrossModes
                | Self::ProxyClassPortClash
        )
    }

    /// Whether it holds an object to the policies of its namespace.
    pub fn goes_by_namespace(self) -> bool {
        matches!(self, Self::ProxyGroupNotAllowed | Self::TenantNotGranted)
    }

    /// Whether an object that has got past this denial is still served, but for the part that it is about.
    pub fn refuses_only_a_part(self) -> bool {
        matches!(self, Self::GatewayListenerUnsupported | Self::RouteUnsupported)
    }

    /// The heading that the manual lists the rule under.
    pub fn topic(self) -> &'static str {
        self.entry().topic
    }

    /// The objects that the rule judges, in words.
    pub fn applies_to(self) -> &'static str {
        self.entry().applies_to
    }

    pub fn why(self) -> &'static str {
        self.entry().why
    }

    /// The general remedy. A finding may give a more exact one.
    pub fn fix(self) -> &'static str {
        self.entry().fix
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no rule has the id {}; {}docs/rules.md lists them all", quote(.id), .nearest.map(|it| format!("the nearest is {it}, and ")).unwrap_or_default())]
pub struct UnknownRule {
    id: String,
    nearest: Option<&'static str>,
}

impl FromStr for RuleId {
    type Err = UnknownRule;

    fn from_str(id: &str) -> Result<Self, UnknownRule> {
        let rules = Self::ALL.iter().copied();
        rules
            .clone()
            .find(|rule| rule.as_str() == id)
            .ok_or_else(|| UnknownRule { id: id.into(), nearest: nearest(id, rules.map(Self::as_str)) })
    }
}
