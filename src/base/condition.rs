//! One condition of a status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Object, WarningEvent};

use super::problem::warning;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Condition {
    pub fn new(name: &str, holds: bool, reason: impl ToString, message: impl ToString) -> Self {
        let status = if holds { ConditionStatus::True } else { ConditionStatus::False };
        Self { status, ..Self::unknown(name, reason, message) }
    }

    pub fn unknown(name: &str, reason: impl ToString, message: impl ToString) -> Self {
        Self { name: name.into(), reason: reason.to_string(), message: message.to_string(), ..Self::default() }
    }

    /// A true condition whose message is its reason.
    pub fn met(name: &str, reason: &str) -> Self {
        Self::new(name, true, reason, reason)
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }

    /// Marks the condition as speaking of the object's current spec.
    pub fn observing(self, object: &Object) -> Self {
        Self { observed_generation: Some(object.meta.generation).filter(|generation| *generation > 0), ..self }
    }

    pub fn as_event(&self) -> WarningEvent {
        warning(&self.reason, &self.message)
    }

    /// The `conditions` of `holder` with these in place, and without the others of the `removed` types. They stay JSON, so
    /// that other controllers' stay whole.
    pub fn merge(
        holder: Option<&Value>,
        ours: impl IntoIterator<Item = Self>,
        removed: &[&str],
        now: Timestamp,
    ) -> Vec<Value> {
        let (mut all, ours) =
            (holder.and_then(|it| it["conditions"].as_array()).cloned().unwrap_or_default(), Vec::from_iter(ours));
        let is_removed = |name: &str| removed.contains(&name) && ours.iter().all(|it| it.name != name);
        all.retain(|condition| !condition["type"].as_str().is_some_and(is_removed));
        for condition in &ours {
            match all.iter_mut().find(|previous| previous["type"] == condition.name) {
                Some(previous) => *previous = condition.to_json(Some(previous), now),
                None => all.push(condition.to_json(None, now)),
            }
        }
        all
    }

    fn to_json(&self, previous: Option<&Value>, now: Timestamp) -> Value {
        let mut condition = json!(self);
        let since =
            previous.filter(|it| it["status"] == condition["status"]).map(|it| it["lastTransitionTime"].clone());
        condition["lastTransitionTime"] = since.unwrap_or_else(|| json!(format!("{now:.0}")));
        condition
    }
}
