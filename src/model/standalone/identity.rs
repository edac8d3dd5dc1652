//! The name and selector of a parent's proxy. Both are read back from what exists, so there is never a second proxy.

use sha2::{Digest, Sha256};
use tailkeeper_api::Service;

use crate::model::*;

const APP_LABEL: &str = "app";
/// Leaves room in a label value for the revision hash that a StatefulSet adds to its name.
const STEM_LENGTH: usize = 43;
const SUFFIX_LENGTH: usize = 5;
/// The characters of Kubernetes' generated names.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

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

fn prefix(parent: &str) -> String {
    format!("ts-{}-", stem(parent))
}

/// As much of a parent's name as its replicas' names are sure to hold.
pub fn stem(parent: &str) -> &str {
    &parent[..parent.floor_char_boundary(STEM_LENGTH)]
}

/// What follows the generated part of a child's name. A name that no StatefulSet has may hold more of its parent's.
pub fn endings<'a>(parent: &str, child: &'a str) -> impl Iterator<Item = &'a str> {
    [prefix(parent), long_prefix(parent)].into_iter().filter_map(|it| child.strip_prefix(&it)?.get(SUFFIX_LENGTH..))
}

/// The start of a generated name that may be 63 characters long.
pub fn long_prefix(parent: &str) -> String {
    let mut prefix = format!("ts-{parent}-");
    prefix.truncate(prefix.floor_char_boundary(63 - SUFFIX_LENGTH));
    prefix
}

fn derived_name(parent: &str, uid: &str) -> String {
    // Salted, so that it differs from the name of any child that the same parent has on a ProxyGroup.
    with_suffix(&prefix(parent), &format!("standalone {uid}"))
}

/// A name that looks generated, and is the same for the same seed.
pub fn with_suffix(prefix: &str, seed: &str) -> String {
    let digest = Sha256::digest(seed);
    let suffix =
        digest.iter().take(SUFFIX_LENGTH).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]));
    prefix.chars().chain(suffix).collect()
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
