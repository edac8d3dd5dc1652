//! Tells each route how it fared on a Gateway. Its status reads one fact, so it is not woken by the other routes.

use std::collections::{BTreeMap, BTreeSet};

use tailkeeper_engine::{Fact, Object};

use crate::apply::{Impact, Step, effect};
use crate::base::Problem;
use crate::cache::View;

/// The UIDs of a Gateway and of a route on it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    gateway: String,
    route: String,
}

impl RouteKey {
    pub fn new(gateway: &Object, route: &Object) -> Self {
        Self { gateway: gateway.meta.uid.clone(), route: route.meta.uid.clone() }
    }
}

/// Why a route does not get all that it asks of a Gateway: it has no room, or another route has a path or port.
#[derive(Clone, PartialEq)]
pub struct RouteVerdict(pub Option<Problem>);

impl Fact for RouteVerdict {
    type Key = RouteKey;
}

pub type RouteVerdicts = BTreeMap<RouteKey, RouteVerdict>;

/// The verdicts that a group has recorded, by its name. With it, those of routes that have left are removed.
#[derive(Default, PartialEq)]
struct Recorded(BTreeSet<RouteKey>);

impl Fact for Recorded {
    type Key = String;
}

/// The step that records a group's verdicts, if any has changed.
pub fn record(view: &View, group: &str, verdicts: &RouteVerdicts) -> Option<Step> {
    let group = group.to_owned();
    let recorded = view.unwatched(|| view.fact::<Recorded>(&group)).unwrap_or_default();
    let gone: Vec<RouteKey> = recorded.0.iter().filter(|key| !verdicts.contains_key(key)).cloned().collect();

    // These reads are watched, since the group that a Gateway has left removes its routes' verdicts.
    let mut changed = Vec::new();
    for (key, verdict) in verdicts {
        if view.fact::<RouteVerdict>(key).as_deref() != Some(verdict) || !recorded.0.contains(key) {
            changed.push((key.clone(), verdict.clone()));
        }
    }
    if gone.is_empty() && changed.is_empty() {
        return None;
    }

    let recorded = Recorded(verdicts.keys().cloned().collect());
    Some(effect(Impact::ReadInClusterOnly, "note which routes are served", async move |pass| {
        for key in gone {
            pass.remove_fact::<RouteVerdict>(&key);
        }
        for (key, verdict) in changed {
            pass.set_fact(&key, verdict);
        }
        pass.set_fact(&group, recorded);
        Ok(())
    }))
}
