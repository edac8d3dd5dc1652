//! The name and selector of a parent's proxy. Both are read back from what exists, so there is never a second proxy.

use tailkeeper_api::Service;
use tailkeeper_engine::{Kind, Labels, Object};

use crate::base::generated_names::{SUFFIX_LENGTH, prefix, with_suffix};
use crate::base::labels;
use crate::cache::{Index, ObjectExt, Secret, StatefulSet, View};
use crate::records::DeviceRecord;

const APP_LABEL: &str = "app";

/// The name that the parent's proxy has, or is going to have.
pub fn name(view: &View, parent: &Object) -> String {
    existing_name(view, parent).unwrap_or_else(|| derived_name(&parent.meta.name, &parent.meta.uid))
}

/// The official operator's names are random, and its retries can leave several: the one that logged in wins. Of two
/// that did, one that a restore has brought late is the original.
pub fn existing_name(view: &View, parent: &Object) -> Option<String> {
    let (prefix, derived) = (prefix(&parent.meta.name), derived_name(&parent.meta.name, &parent.meta.uid));
    let fits = |name: &&str| name.strip_prefix(&prefix).is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH);
    let has_device =
        |name: &str| view.local::<Secret>(&format!("{name}-0")).is_some_and(|secret| secret.state().device().is_some());
    let candidates = view.members(&Index::Children(parent.subject())).iter().filter_map(|child| {
        let name = child.meta.name.as_str();
        let (rank, name) = if child.kind == Kind::STATEFUL_SET {
            (0, name)
        } else if child.kind == Kind::SECRET {
            (1, workload_of(name).filter(fits)?)
        } else {
            (2, child.body::<Service>()?.is_headless().then_some(name).filter(fits)?)
        };
        let login = has_device(name).then_some(name != derived);
        Some(((std::cmp::Reverse(login), rank, child.meta.is_deleting(), child.meta.seniority()), name))
    });
    let recorded =
        || DeviceRecord::of(view, parent)?.devices.keys().find_map(|name| Some(workload_of(name).filter(fits)?.into()));
    candidates.min().map(|(_, name)| name.to_owned()).or_else(recorded)
}

fn workload_of(replica: &str) -> Option<&str> {
    replica.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()).map(|(workload, _)| workload)
}

fn derived_name(parent: &str, uid: &str) -> String {
    // Salted, so that it differs from the name of any child that the same parent has on a ProxyGroup.
    with_suffix(&prefix(parent), &format!("standalone {uid}"))
}

/// A selector cannot change, so a parent that was restored with a new UID goes on with the old one.
pub fn selector(view: &View, parent: &Object, name: &str) -> Labels {
    let of_workload = view.local::<StatefulSet>(name).and_then(|workload| workload.spec.selector.match_labels.clone());
    of_workload.unwrap_or_else(|| {
        let orphans = view.members(&Index::Pods(parent.subject())).iter();
        let mut orphans = orphans.filter(|pod| workload_of(&pod.meta.name) == Some(name));
        labels::from([(APP_LABEL, orphans.find_map(|pod| pod.meta.label(APP_LABEL)).unwrap_or(&parent.meta.uid))])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_generated_shape_and_depends_on_the_uid() {
        let long = derived_name(&"a".repeat(63), "uid-1");
        assert_eq!((long.len(), &long[..47]), (52, format!("ts-{}-", "a".repeat(43)).as_str()));
        assert_ne!(derived_name("web", "uid-1"), derived_name("web", "uid-2"));
    }
}
