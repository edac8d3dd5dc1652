//! Tells the children that a newer release of the official operator made from those that a parent no longer wants.

use std::sync::LazyLock;

use regex::Regex;
use tailkeeper_engine::{Kind, MANAGER, Object, WarningEvent};

use crate::base::{generated_names, managers, warning};

/// For each kind of child, what may follow the name of the parent's workload. `N` is a replica's ordinal.
pub type Endings = &'static [(Kind, &'static [&'static str])];

/// The children that any workload may have.
const COMMON_ENDINGS: Endings = &[
    (Kind::STATEFUL_SET, &[""]),
    (Kind::SECRET, &["-N", "-N-config"]),
    (Kind::SERVICE, &["", "-metrics", "-N-nodeport"]),
    (Kind::SERVICE_MONITOR, &["-metrics"]),
    (Kind::SERVICE_ACCOUNT, &[""]),
    (Kind::ROLE, &[""]),
    (Kind::ROLE_BINDING, &[""]),
    (Kind::DISRUPTION_BUDGET, &[""]),
];

/// Whether only the official operator has written `child`, and no spec would have us make one of its kind and name.
///
/// `workload` is the name of the parent's workload, and `own_endings` are those that the parent's kind adds.
pub fn is_unknown(parent: &Object, workload: Option<&str>, own_endings: Endings, child: &Object) -> bool {
    !has_known_name(parent, workload, own_endings, child) && is_only_written_by_official(child)
}

/// Whether the child's name is a generated name or the workload's, followed by an ending that we know for its kind.
fn has_known_name(parent: &Object, workload: Option<&str>, own_endings: Endings, child: &Object) -> bool {
    let name = child.meta.name.as_str();
    let mut endings: Vec<&str> = generated_names::endings(&parent.meta.name, name).collect();
    if let Some(ending) = workload.and_then(|workload| name.strip_prefix(workload)) {
        endings.push(ending);
    }
    endings.iter().any(|ending| is_known_ending(child.kind, ending, own_endings))
}

fn is_known_ending(child_kind: Kind, ending: &str, own_endings: Endings) -> bool {
    static ORDINAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").expect("a fixed pattern"));
    let pattern = ORDINAL.replace(ending, "N");
    let mut all_endings = COMMON_ENDINGS.iter().chain(own_endings);
    all_endings.any(|(kind, known)| *kind == child_kind && known.contains(&pattern.as_ref()))
}

/// Whether the official operator is among the child's field managers, and we are not.
fn is_only_written_by_official(child: &Object) -> bool {
    let entries = child.field_managers();
    let by_official = entries.iter().any(|entry| managers::is_official(&entry.manager));
    let by_us = entries.iter().any(|entry| entry.manager == MANAGER);
    by_official && !by_us
}

/// The Event that tells the parent's owner of an unknown child.
pub fn warning_of(child: &Object) -> WarningEvent {
    let message = format_args!(
        "{child:?} was made by a release of the official operator that tailkeeper does not know, and is left as it is; \
         delete it if nothing needs it"
    );
    warning("UnknownChild", message)
}
