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

    /// Sets `observedGeneration` to the object's generation, if its kind has one.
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
        let ours = Vec::from_iter(ours);
        let mut all = holder.and_then(|holder| holder["conditions"].as_array()).cloned().unwrap_or_default();
        all.retain(|condition| {
            let Some(name) = condition["type"].as_str() else { return true };
            !removed.contains(&name) || ours.iter().any(|our| our.name == name)
        });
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
        condition["lastTransitionTime"] = match previous {
            Some(previous) if previous["status"] == condition["status"] => previous["lastTransitionTime"].clone(),
            _ => json!(format!("{now:.0}")),
        };
        condition
    }
}
