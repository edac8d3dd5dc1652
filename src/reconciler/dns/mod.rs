//! DNSConfig: the cluster's one nameserver, and the records that it serves.

mod file;
mod nameserver;
pub mod records;

use serde_json::json;
use tailkeeper_api::DnsConfig;

use super::{Plan, Step, converge};
use crate::cache::{Index, Object, View};
use crate::cluster::{Kind, Name};
use crate::labels::PARENT_NAME;
use crate::problem::{Cause, Problem};
use crate::work::Subject;
pub use nameserver::{NAME as NAMESERVER, is_nameserver_pod};

/// The DNSConfig that the nameserver follows: the oldest that is not being deleted.
fn incumbent<'a>(view: &View<'a>) -> Option<&'a Object> {
    let alive = view.objects(Kind::DnsConfig).filter(|config| !config.meta.is_deleting());
    alive.min_by_key(|config| config.meta.seniority()).map(AsRef::as_ref)
}

/// Fails with the first thing that keeps the DNSConfig from being served.
pub fn resolve(view: &View, config: &Object) -> Result<(), Problem> {
    if let Some(oldest) = incumbent(view).filter(|oldest| oldest.meta.name != config.meta.name) {
        let message = format_args!(
            "a cluster has one nameserver, and it follows the oldest DNSConfig, {:?}; delete that one or this one",
            oldest.meta.name
        );
        return Err(Problem::new(Cause::Superseded, message));
    }
    super::admit(view, config)
}

/// The children pass from one DNSConfig to the next, as the Service's IP is written into the cluster's DNS by hand.
pub fn plan(view: &View, name: &Name) -> Plan {
    match incumbent(view) {
        Some(heir) if heir.name() == *name => {
            let steps = inherit(view, heir);
            if !steps.is_empty() {
                return Plan::of(steps);
            }
        }
        Some(_) => {
            let children = view.members(&Index::Children(Subject::Parent(Kind::DnsConfig, name.clone())));
            let is_inherited = |child: &Object| nameserver::CHILDREN.contains(&(child.kind, &child.meta.name));
            if children.iter().any(|child| is_inherited(child)) {
                return Plan::default();
            }
        }
        None => {}
    }
    converge::plan::<DnsConfig>(view, name)
}

fn inherit(view: &View, heir: &Object) -> Vec<Step> {
    let children = nameserver::CHILDREN.iter().filter_map(|(kind, name)| view.object(*kind, &view.local_name(name)));
    let patch = json!({ "metadata": {
        "labels": { PARENT_NAME: heir.meta.name },
        "ownerReferences": [heir.as_owner()],
    } });
    let others = children.filter(|child| owning_config(child).is_some_and(|owner| owner != heir.meta.name));
    others.map(|child| Step::edit(child, patch.clone())).collect()
}

/// The DNSConfig whose child this is.
fn owning_config(child: &Object) -> Option<&str> {
    match &child.owner {
        Some(Subject::Parent(Kind::DnsConfig, owner)) => Some(&owner.name),
        _ => None,
    }
}
