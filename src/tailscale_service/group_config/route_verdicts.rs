//! Tells each route how it fared on a Gateway. Its status reads one fact, so it is not woken by the other routes.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tailkeeper_engine::{Fact, Object};

use crate::apply::{Impact, Step, effect};
use crate::base::Problem;
use crate::cache::View;

/// The UIDs of a Gateway and of a route on it.
#[derive(Clone, PartialEq, Eq, Hash)]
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

pub type RouteVerdicts = HashMap<RouteKey, RouteVerdict>;

/// The verdicts that a group has recorded, by its name. With it, those of routes that have left are removed.
#[derive(Default, PartialEq)]
struct Recorded(HashSet<RouteKey>);

impl Fact for Recorded {
    type Key = String;
}

/// How a group's verdicts differ from those that it has recorded.
pub struct Changes {
    group: String,
    gone: Vec<RouteKey>,
    changed: Vec<(RouteKey, RouteVerdict)>,
}

impl Changes {
    pub fn of(view: &View, group: &str, verdicts: &RouteVerdicts) -> Self {
        let group = group.to_owned();
        let recorded = view.fact::<Recorded>(&group).unwrap_or_default();
        let gone = recorded.0.iter().filter(|key| !verdicts.contains_key(key)).cloned().collect();

        // The group that a Gateway has left removes its routes' verdicts, so each fact is read too.
        let mut changed = Vec::new();
        for (key, verdict) in verdicts {
            if view.fact::<RouteVerdict>(key).as_deref() != Some(verdict) || !recorded.0.contains(key) {
                changed.push((key.clone(), verdict.clone()));
            }
        }
        Self { group, gone, changed }
    }

    /// The step that records them, if there are any.
    pub fn step(self: Arc<Self>) -> Option<Step> {
        if self.gone.is_empty() && self.changed.is_empty() {
            return None;
        }
        Some(effect(Impact::ReadInClusterOnly, "note which routes are served", async move |pass| {
            let recorded = pass.cache.read(|view| view.fact::<Recorded>(&self.group)).unwrap_or_default();
            let mut keys = recorded.0.clone();
            for key in &self.gone {
                pass.remove_fact::<RouteVerdict>(key);
                keys.remove(key);
            }
            for (key, verdict) in &self.changed {
                pass.set_fact(key, verdict.clone());
                keys.insert(key.clone());
            }
            pass.set_fact(&self.group, Recorded(keys));
            Ok(())
        }))
    }
}
