//! The name and selector of a parent's proxy. Both are read back from what exists, so there is never a second proxy.

use jiff::Timestamp;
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

/// The name that the parent's proxy already has, going by its children or else by its recorded devices.
///
/// The official operator's names are random, and its retries can leave children under several. [`Candidate`] says
/// which name wins then.
pub fn existing_name(view: &View, parent: &Object) -> Option<String> {
    let prefix = prefix(&parent.meta.name);
    let derived = derived_name(&parent.meta.name, &parent.meta.uid);

    let children = view.members(&Index::Children(parent.subject()));
    let candidates = children.iter().filter_map(|child| Candidate::of(view, child, &prefix, &derived));
    if let Some(best) = candidates.min() {
        return Some(best.name.to_owned());
    }

    let record = DeviceRecord::of(view, parent)?;
    let mut recorded_names = record.devices.keys().filter_map(|replica| workload_of(replica));
    recorded_names.find(|name| is_generated(name, &prefix)).map(str::to_owned)
}

/// A name that one of the parent's children gives for its proxy.
///
/// The least candidate wins. The fields are compared from top to bottom, so their order is the order of preference.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    login: Login,
    evidence: Evidence,
    is_deleting: bool,
    /// The oldest child wins.
    seniority: (Option<Timestamp>, &'a str, &'a str),
    name: &'a str,
}

/// Whether the proxy of some name has a device on the tailnet, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Login {
    /// It has, under a name that we would not give it. That is the original, even if a restore has brought it late.
    UnderEarlierName,
    /// It has, under the name that we derive from the parent's UID.
    UnderDerivedName,
    NoDevice,
}

/// The kind of child that a name was read from, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    StatefulSet,
    StateSecret,
    HeadlessService,
}

impl<'a> Candidate<'a> {
    /// `None` if the child says nothing of the proxy's name.
    fn of(view: &View, child: &'a Object, prefix: &str, derived: &str) -> Option<Self> {
        let (evidence, name) = proxy_name_in(child, prefix)?;
        let login = if !has_device(view, name) {
            Login::NoDevice
        } else if name == derived {
            Login::UnderDerivedName
        } else {
            Login::UnderEarlierName
        };
        Some(Self { login, evidence, is_deleting: child.meta.is_deleting(), seniority: child.meta.seniority(), name })
    }
}

/// The name of the proxy that a child belongs to, and how the child shows it.
fn proxy_name_in<'a>(child: &'a Object, prefix: &str) -> Option<(Evidence, &'a str)> {
    let name = child.meta.name.as_str();
    if child.kind == Kind::STATEFUL_SET {
        return Some((Evidence::StatefulSet, name));
    }
    // A parent can have other Secrets and Services, so these count only if the name has the generated shape.
    if child.kind == Kind::SECRET
        && let Some(workload) = workload_of(name)
        && is_generated(workload, prefix)
    {
        return Some((Evidence::StateSecret, workload));
    }
    if let Some(service) = child.body::<Service>()
        && service.is_headless()
        && is_generated(name, prefix)
    {
        return Some((Evidence::HeadlessService, name));
    }
    None
}

/// Whether the name is the parent's prefix followed by a suffix as long as a generated one.
fn is_generated(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH)
}

/// Whether the first replica of this workload has logged in.
fn has_device(view: &View, workload: &str) -> bool {
    let state_secret = view.local::<Secret>(&format!("{workload}-0"));
    state_secret.is_some_and(|secret| secret.state().device().is_some())
}

/// A replica's name without its ordinal. `None` if it has none.
fn workload_of(replica: &str) -> Option<&str> {
    let (workload, ordinal) = replica.rsplit_once('-')?;
    if ordinal.parse::<u32>().is_ok() { Some(workload) } else { None }
}

fn derived_name(parent: &str, uid: &str) -> String {
    // Salted, so that it differs from the name of any child that the same parent has on a ProxyGroup.
    with_suffix(&prefix(parent), &format!("standalone {uid}"))
}

/// The selector of the proxy's Pods: that of its StatefulSet, or of Pods that outlived it, or else the parent's UID.
///
/// A selector cannot change, so a parent that was restored with a new UID goes on with the old one.
pub fn selector(view: &View, parent: &Object, name: &str) -> Labels {
    if let Some(workload) = view.local::<StatefulSet>(name)
        && let Some(selector) = &workload.spec.selector.match_labels
    {
        return selector.clone();
    }

    let pods = view.members(&Index::Pods(parent.subject()));
    let mut orphans = pods.iter().filter(|pod| workload_of(&pod.meta.name) == Some(name));
    let app = orphans.find_map(|pod| pod.meta.label(APP_LABEL)).unwrap_or(&parent.meta.uid);
    labels::from([(APP_LABEL, app)])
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
