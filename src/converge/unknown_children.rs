//! Tells the children that a newer release of the official operator made from those that a parent no longer wants.

use std::sync::LazyLock;

use regex::Regex;
use tailkeeper_engine::MANAGER;
use tailkeeper_engine::{Kind, Object, WarningEvent};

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
pub fn is_unknown(parent: &Object, workload: Option<&str>, of_kind: Endings, child: &Object) -> bool {
    static ORDINAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").expect("a fixed pattern"));
    let name = child.meta.name.as_str();
    let endings =
        generated_names::endings(&parent.meta.name, name).chain(workload.and_then(|it| name.strip_prefix(it)));
    let mut endings = endings.map(|ending| ORDINAL.replace(ending, "N"));
    if endings.any(|ending| {
        COMMON_ENDINGS.iter().chain(of_kind).any(|(kind, known)| *kind == child.kind && known.contains(&&*ending))
    }) {
        return false;
    }
    is_official(child)
}

pub fn is_official(child: &Object) -> bool {
    let entries = child.field_managers();
    entries.iter().any(|it| managers::is_official(&it.manager)) && entries.iter().all(|it| it.manager != MANAGER)
}

pub fn warning_of(child: &Object) -> WarningEvent {
    let message = format_args!(
        "{child:?} was made by a release of the official operator that tailkeeper does not know, and is left as it is; \
         delete it if nothing needs it"
    );
    warning("UnknownChild", message)
}
