//! A status as it should be, and the patch that gets there.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::Summary;
use crate::cache::Object;
use crate::writer::Notice;

/// Fields and conditions that a report does not mention stay as they are.
#[derive(Debug, Default)]
pub struct Report {
    pub(super) fields: BTreeMap<&'static str, Value>,
    pub conditions: Vec<Condition>,
    /// Condition types to remove.
    pub retired: Vec<&'static str>,
    /// Published as Events when the status changes, or at once for a kind that has no conditions.
    pub notices: Vec<Notice>,
    pub summary: Summary,
    /// When the report changes although nothing in the cache does.
    pub recheck: Option<std::time::Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: &'static str,
    /// `None` is `Unknown`.
    pub holds: Option<bool>,
    pub reason: String,
    pub message: String,
    pub generation: Option<i64>,
}

impl Condition {
    pub fn new(name: &'static str, holds: bool, reason: impl ToString, message: impl ToString) -> Self {
        Self { name, holds: Some(holds), reason: reason.to_string(), message: message.to_string(), generation: None }
    }

    /// A true condition whose message is its reason.
    pub fn met(name: &'static str, reason: &str) -> Self {
        Self::new(name, true, reason, reason)
    }

    /// Marks the condition as speaking of the object's current spec.
    pub fn observing(self, object: &Object) -> Self {
        Self { generation: Some(object.meta.generation), ..self }
    }

    pub fn as_notice(&self) -> Notice {
        Notice::new(&self.reason, &self.message)
    }

    fn to_json(&self, previous: Option<&Value>, now: Timestamp) -> Value {
        let status = self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let since = previous
            .filter(|previous| previous["status"] == status)
            .map(|previous| previous["lastTransitionTime"].clone());
        let mut condition = json!({
            "type": self.name, "status": status, "reason": self.reason, "message": self.message,
            "lastTransitionTime": since.unwrap_or_else(|| json!(format!("{now:.0}"))),
        });
        if let Some(generation) = self.generation.filter(|generation| *generation > 0) {
            condition["observedGeneration"] = json!(generation);
        }
        condition
    }
}

impl Report {
    /// Sets a field of the status. Null, false and empty values remove it.
    pub fn set(&mut self, field: &'static str, value: impl serde::Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        let is_empty = value == false || value == "" || value.as_array().is_some_and(Vec::is_empty);
        self.fields.insert(field, if is_empty { Value::Null } else { value });
    }

    /// Sets a field that the official operator writes even when it is false or empty.
    pub fn spell_out(&mut self, field: &'static str, value: impl Into<Value>) {
        self.fields.insert(field, value.into());
    }

    /// The merge patch for `status`, unless it is already as reported.
    pub fn patch(&self, live: &Value, now: Timestamp) -> Option<Value> {
        let mut patch = Map::new();
        for (field, value) in &self.fields {
            let mut merged = live[field].clone();
            json_patch::merge(&mut merged, value);
            let is_unset = |value: &Value| value.is_null() || *value == false || *value == "";
            if merged != live[field] && !(merged.is_null() && is_unset(&live[field])) {
                patch.insert((*field).into(), value.clone());
            }
        }
        let before = live["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let mut after = before.to_vec();
        after.retain(|condition| !self.retired.iter().any(|retired| condition["type"] == *retired));
        for condition in &self.conditions {
            match after.iter_mut().find(|previous| previous["type"] == condition.name) {
                Some(previous) => *previous = condition.to_json(Some(previous), now),
                None => after.push(condition.to_json(None, now)),
            }
        }
        if after != before {
            patch.insert("conditions".into(), if after.is_empty() { Value::Null } else { after.into() });
        }
        (!patch.is_empty()).then_some(Value::Object(patch))
    }

    /// Whether `patch` only tells how far an object has come that is still on its way, and takes nothing back.
    pub fn only_narrates(&self, live: &Value, patch: &Value) -> bool {
        fn held(status: &Value) -> impl Iterator<Item = &Value> {
            let conditions = status["conditions"].as_array().into_iter().flatten();
            conditions.filter(|condition| condition["status"] == "True").map(|condition| &condition["type"])
        }
        self.summary.problem.as_ref().is_some_and(|problem| problem.cause.is_routine())
            && patch.as_object().is_some_and(|fields| fields.keys().eq(["conditions"]))
            && held(live).all(|before| held(patch).any(|after| after == before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::{Cause, Problem};

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 5);

    fn live() -> Value {
        json!({ "url": "u", "conditions": [
            { "type": "Theirs", "status": "True" },
            { "type": "Ours", "status": "False", "reason": "R", "message": "m", "lastTransitionTime": "then" },
        ] })
    }

    fn patch(condition: Condition) -> Option<Value> {
        Report { conditions: vec![condition], ..Report::default() }.patch(&live(), NOW)
    }

    #[test]
    fn the_same_status_is_not_written() {
        assert_eq!(patch(Condition::new("Ours", false, "R", "m")), None);
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let time = |holds| {
            patch(Condition::new("Ours", holds, "R", "new")).unwrap()["conditions"][1]["lastTransitionTime"].clone()
        };
        assert_eq!((time(false), time(true)), (json!("then"), json!("2027-01-15T08:00:00Z")));
    }

    #[test]
    fn a_fault_a_setback_or_a_new_field_is_more_than_narration() {
        let narrates = |cause, name, url| {
            let mut report = Report { conditions: vec![Condition::new(name, false, "R", "new")], ..Report::default() };
            report.set("url", url);
            report.summary.problem = Some(Problem::new(cause, "new"));
            report.only_narrates(&live(), &report.patch(&live(), NOW).unwrap())
        };
        assert!(narrates(Cause::PodStarting, "Ours", "u"));
        assert!(!narrates(Cause::CrashLoop, "Ours", "u"));
        assert!(!narrates(Cause::PodStarting, "Theirs", "u"));
        assert!(!narrates(Cause::PodStarting, "Ours", "another"));
    }

    #[test]
    fn empty_fields_and_retired_conditions_go_and_the_rest_stays() {
        let mut report = Report { retired: vec!["Ours"], ..Report::default() };
        report.set("url", "");
        report.set("devices", json!([]));
        assert_eq!(
            report.patch(&live(), NOW),
            Some(json!({ "url": null, "conditions": [{ "type": "Theirs", "status": "True" }] }))
        );
    }
}
