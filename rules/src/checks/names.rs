//! An object's own name, which its children's names and labels are built from, and its turn at a name on the tailnet.

use super::Review;
use crate::{Claim, Claimant, Kind, Resource, RuleId};

pub const NAME: &str = "metadata.name";
/// The fix of a contested name, for the object that gets it if it is free.
pub const COMES_FIRST: &str = "give one of them another hostname; this one comes first, unless that one has it already";
/// The most that a label's value, or a volume's name, can hold.
pub const LABEL_LENGTH: usize = 63;
/// The longest StatefulSet name that leaves room in a label for a dash and the shortest revision hash.
pub const STATEFUL_SET_LENGTH: usize = LABEL_LENGTH - 2;
/// The longest that leaves room for any hash.
const SAFE_STATEFUL_SET_LENGTH: usize = LABEL_LENGTH - 11;
/// How much of a parent's name goes into the name of a standalone proxy.
const STANDALONE_STEM_LENGTH: usize = 43;

impl Review<'_> {
    /// Returns whether the name fits.
    pub(super) fn name_length(&mut self, most: usize) -> bool {
        let length = self.resource.name().len();
        if length > most {
            let problem = format!("has {length} characters, too many for the names and labels built from it");
            self.report_with_fix(RuleId::NameTooLong, NAME, problem, format!("use {most} at most"));
        }
        length <= most
    }

    /// For a kind whose StatefulSet is named `<prefix><name>`.
    pub(super) fn stateful_set_name(&mut self, prefix: &str, most: usize) {
        let (name, safe) = (self.resource.name(), SAFE_STATEFUL_SET_LENGTH - prefix.len());
        if self.name_length(most - prefix.len()) && name.len() > safe {
            let problem =
                format!("has {} characters, so Pods start only when their revision hash is short", name.len());
            self.report_with_fix(RuleId::NameRevisionLength, NAME, problem, format!("use {safe} at most"));
        }
        self.name_dot(name.len());
    }

    pub(super) fn standalone_name(&mut self) {
        self.name_length(LABEL_LENGTH);
        self.name_dot(STANDALONE_STEM_LENGTH);
    }

    fn name_dot(&mut self, within: usize) {
        if self.resource.name().bytes().take(within).any(|byte| byte == b'.') {
            self.report(RuleId::NameDot, NAME, "has a dot, which the StatefulSet named after it cannot");
        }
    }

    /// Whether the object is ahead of all others that make this claim, in the order that the reconciler goes by.
    pub(super) fn comes_first(&self, claim: &Claim) -> bool {
        if self.resource.created().is_none() {
            return false;
        }
        let own = Claimant::of(self.resource);
        let is_ahead = |other: &Resource| self.is_rival(claim, other) && Claimant::of(other) < own;
        self.lookup.find_claimant(claim, &is_ahead).is_none()
    }

    /// For a kind whose Role and RoleBinding take its name.
    pub(super) fn role_name(&mut self) {
        let name = self.resource.name();
        let holder = match self.resource.kind() {
            _ if matches!(name, "operator" | "proxies" | "tailkeeper") => "the operator's installation",
            Kind::ProxyGroup if self.lookup.recorder(name).is_some() => "the Recorder of that name",
            Kind::Recorder if self.lookup.proxy_group(name).is_some() => "the ProxyGroup of that name",
            _ => return,
        };
        self.report(
            RuleId::NameTakesOver,
            NAME,
            format!("needs a Role and RoleBinding whose name belongs to {holder}"),
        );
    }
}
