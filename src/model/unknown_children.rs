//! Tells the children that a newer release of the official operator made from those that a parent no longer wants.

use std::sync::LazyLock;

use regex::Regex;
use tailkeeper_engine::MANAGER;

use crate::model::standalone::identity;
use crate::model::*;

/// For each kind of child, what may follow the name of the parent's workload. `N` is a replica's ordinal.
const ENDINGS: [(Kind, &[&str]); 9] = [
    (Kind::STATEFUL_SET, &[""]),
    (Kind::SECRET, &["-N", "-N-config", "-auth-N"]),
    (Kind::SERVICE, &["", "-metrics", "-N", "-N-nodeport"]),
    (Kind::CONFIG_MAP, &["-egress-config", "-ingress-config"]),
    (Kind::SERVICE_MONITOR, &["-metrics"]),
    (Kind::SERVICE_ACCOUNT, &[""]),
    (Kind::ROLE, &[""]),
    (Kind::ROLE_BINDING, &[""]),
    (Kind::DISRUPTION_BUDGET, &[""]),
];

/// Whether only the official operator has written `child`, and no spec would have us make one of its kind and name.
pub fn is_unknown(parent: &Object, workload: Option<&str>, child: &Object) -> bool {
    static ORDINAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").expect("a fixed pattern"));
    let name = child.meta.name.as_str();
    let endings = identity::endings(&parent.meta.name, name).chain(workload.and_then(|it| name.strip_prefix(it)));
    let mut endings = endings.map(|ending| ORDINAL.replace(ending, "N"));
    if endings.any(|ending| ENDINGS.iter().any(|(kind, known)| *kind == child.kind && known.contains(&&*ending))) {
        return false;
    }
    is_official(child)
}

pub fn is_official(child: &Object) -> bool {
    let entries = child.field_managers();
    entries.iter().any(|it| official::is_manager(&it.manager)) && entries.iter().all(|it| it.manager != MANAGER)
}

pub fn warning_of(child: &Object) -> WarningEvent {
    let message = format_args!(
        "{child:?} was made by a release of the official operator that tailkeeper does not know, and is left as it is; \
         delete it if nothing needs it"
    );
    warning("UnknownChild", message)
}
