//! A status as it should be, and the patch that gets there.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tailkeeper_engine::{Object, WarningEvent};

use super::summary::{Obstacles, Summary};
use crate::base::{Cause, Condition, Problem, Stage};
use crate::cache::{ObjectExt, View};
use crate::policy::selection;
use crate::records::{failure, health};

/// A kind's own part of the report on one of its objects.
pub type ReportFn = fn(&View, &Arc<Object>) -> Option<Report>;

/// Fields and conditions that a report does not mention stay as they are.
#[derive(Debug, Default)]
pub struct Report {
    pub fields: BTreeMap<String, Value>,
    pub conditions: Vec<Condition>,
    /// Condition types to remove.
    pub removed: Vec<&'static str>,
    /// Published when the status changes,
    pub events: Vec<WarningEvent>,
    /// or at once for a kind that has no conditions to change.
    pub has_only_events: bool,
    pub summary: Summary,
    pub obstacles: Obstacles,
    /// For a kind whose status cannot hold the verdict. `None` removes one.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// When the report changes although nothing in the cache does.
    pub recheck: Option<std::time::Duration>,
}

impl Report {
    /// What the object's status should be.
    pub fn of(view: &View, object: &Arc<Object>, of_kind: ReportFn) -> Self {
        let mut report = Self::default();
        if let Some(problem) = selection::lost(view, object) {
            return Self::as_it_was(object, problem);
        }
        match &object.decoded {
            Ok(_) => report = of_kind(view, object).unwrap_or_default(),
            Err(error) => {
                report.has_only_events = !object.has_ready_condition();
                report.set_verdict(view, object, Some(Problem::new(Cause::Invalid, error)));
            }
        }
        if !object.has_ready_condition() {
            report.annotate(view, object);
        }
        report
    }

    /// For an object that is still served, although it is not ours to look after. Only its health changes.
    fn as_it_was(object: &Object, problem: Problem) -> Self {
        let mut report =
            Self { summary: crate::status::health::summary(object), has_only_events: true, ..Self::default() };
        report.set_ready(object, Some(problem));
        report.annotations.extend(health::ANNOTATIONS.into_iter().zip(crate::status::health::values(&report.summary)));
        report
    }

    fn annotate(&mut self, view: &View, object: &Object) {
        let problem = self.summary.problem.as_ref();
        self.annotations.push((failure::ANNOTATION, problem.and_then(failure::text)));
        // That it is being deleted is plain to see.
        let is_ours_to_delete = object.has_our_finalizer();
        if is_ours_to_delete
            && problem.is_some_and(|it| it.cause == Cause::Terminating)
            && health::problem(object).is_none()
        {
            return;
        }
        let is_ours = object.is_ours(view) || object.decoded.is_err();
        let values = if is_ours { crate::status::health::values(&self.summary) } else { Default::default() };
        self.annotations.extend(health::ANNOTATIONS.into_iter().zip(values));
    }

    pub fn recheck_within(&mut self, delay: Option<std::time::Duration>) {
        self.recheck = self.recheck.into_iter().chain(delay).min();
    }

    /// The merge patch for the annotations, unless they are already as reported.
    pub fn annotation_patch(&self, object: &Object) -> Option<Value> {
        let changed = self.annotations.iter().filter(|(key, value)| object.meta.annotation(key) != value.as_deref());
        Some(Map::from_iter(changed.map(|(key, value)| (key.to_string(), json!(value)))))
            .filter(|it| !it.is_empty())
            .map(Value::Object)
    }

    /// Edits the status, its conditions aside. Only the fields that differ from the `stored` ones are written.
    pub fn edit<S: Clone + Default + serde::Serialize>(&mut self, stored: &Option<S>, edit: impl FnOnce(&mut S)) {
        let mut status = stored.clone().unwrap_or_default();
        let before = json!(status);
        edit(&mut status);
        let after = json!(status);
        let fields = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        self.fields.extend(fields.filter(|it| before[it] != after[it]).map(|it| (it.clone(), after[it].clone())));
    }

    /// Sets a list of the status, unless the `stored` status has it. An empty one is removed.
    pub fn set(&mut self, stored: &Value, field: &str, items: Vec<Value>) {
        if stored[field].as_array().map_or(&[][..], Vec::as_slice) != items {
            self.fields.insert(field.into(), if items.is_empty() { Value::Null } else { items.into() });
        }
    }

    /// The merge patch for `status`, unless it is already as reported.
    pub fn patch(&self, live: &Value, now: Timestamp) -> Option<Value> {
        let mut patch = Map::new();
        for (field, value) in &self.fields {
            // The official operator spells out some fields that are empty.
            if !(value.is_null() && live[field] == "") {
                patch.insert(field.clone(), value.clone());
            }
        }
        let before = live["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let after = Condition::merge(Some(live), self.conditions.iter().cloned(), &self.removed, now);
        if after != before {
            patch.insert("conditions".into(), if after.is_empty() { Value::Null } else { after.into() });
        }
        (!patch.is_empty()).then_some(Value::Object(patch))
    }

    pub fn is_progressing(&self) -> bool {
        self.summary.problem.as_ref().is_some_and(|it| matches!(it.cause.stage(), Stage::Routine | Stage::Pending))
    }

    /// Whether `patch` only tells how far an object has come that is still on its way, and takes nothing back.
    pub fn is_progress_only(&self, live: &Value, patch: &Value) -> bool {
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

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 5);

    fn stored() -> Option<tailkeeper_api::ProxyGroupStatus> {
        Some(tailkeeper_api::ProxyGroupStatus { url: Some("u".into()), ..Default::default() })
    }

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
        let narrates = |cause, name, url: &str| {
            let mut report = Report { conditions: vec![Condition::new(name, false, "R", "new")], ..Report::default() };
            report.edit(&stored(), |status| status.url = Some(url.into()));
            report.summary.problem = Some(Problem::new(cause, "new"));
            report.is_progress_only(&live(), &report.patch(&live(), NOW).unwrap())
        };
        assert!(narrates(Cause::PodStarting, "Ours", "u"));
        assert!(!narrates(Cause::CrashLoop, "Ours", "u"));
        assert!(!narrates(Cause::PodStarting, "Theirs", "u"));
        assert!(!narrates(Cause::PodStarting, "Ours", "another"));
    }

    #[test]
    fn empty_fields_and_retired_conditions_go_and_the_rest_stays() {
        let mut report = Report { removed: vec!["Ours"], ..Report::default() };
        report.edit(&stored(), |status| (status.url, status.devices) = (None, Vec::new()));
        assert_eq!(
            report.patch(&live(), NOW),
            Some(json!({ "url": null, "conditions": [{ "type": "Theirs", "status": "True" }] }))
        );
    }
}
