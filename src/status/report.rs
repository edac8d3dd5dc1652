//! A status as it should be, and the patch that gets there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tailkeeper_engine::{Object, WarningEvent};

use super::health;
use super::precedence::Obstacles;
use super::summary::Summary;
use crate::base::{Cause, Condition, Problem, Stage};
use crate::cache::{ObjectExt, View};
use crate::policy::selection;
use crate::records::failure;
use crate::records::health::{ANNOTATIONS as HEALTH_ANNOTATIONS, problem as annotated_problem};

/// A kind's own part of the report on one of its objects.
pub type ReportFn = fn(&View, &Arc<Object>) -> Option<Report>;

/// What an object's status should be. Fields and conditions that a report does not mention stay as they are.
#[derive(Debug, Default)]
pub struct Report {
    /// Fields of the status to set, other than `conditions`.
    pub fields: BTreeMap<String, Value>,
    pub conditions: Vec<Condition>,
    /// Condition types to remove.
    pub removed: Vec<&'static str>,
    /// Events to publish when the status changes.
    pub events: Vec<WarningEvent>,
    /// Whether the Events are published at once, because the kind has no conditions that could change.
    pub has_only_events: bool,
    pub summary: Summary,
    pub obstacles: Obstacles,
    /// Annotations to set, for a kind whose status cannot hold the verdict. `None` removes one.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// When the report changes although nothing in the cache does.
    pub recheck: Option<Duration>,
}

impl Report {
    /// What the object's status should be.
    pub fn of(view: &View, object: &Arc<Object>, of_kind: ReportFn) -> Self {
        if let Some(problem) = selection::deselected_by_setting(view, object) {
            return Self::of_deselected(object, problem);
        }
        let mut report = match &object.decoded {
            Ok(_) => of_kind(view, object).unwrap_or_default(),
            Err(error) => Self::of_undecodable(view, object, Problem::new(Cause::Invalid, error)),
        };
        if !object.has_ready_condition() {
            report.annotate(view, object);
        }
        report
    }

    /// The report on an object that is still served although our settings no longer select it. Only its health changes.
    fn of_deselected(object: &Object, problem: Problem) -> Self {
        let mut report = Self { summary: health::summary(object), has_only_events: true, ..Self::default() };
        report.set_ready(object, Some(problem));
        report.set_health_annotations(health::values(&report.summary));
        report
    }

    fn of_undecodable(view: &View, object: &Object, problem: Problem) -> Self {
        let mut report = Self { has_only_events: !object.has_ready_condition(), ..Self::default() };
        report.set_verdict(view, object, Some(problem));
        report
    }

    /// Puts the verdict in annotations, for an object that has no `Ready` condition.
    fn annotate(&mut self, view: &View, object: &Object) {
        let problem = self.summary.problem.as_ref();
        self.annotations.push((failure::ANNOTATION, problem.and_then(failure::annotation_value)));

        // A deletion is plain to see, so it is worth a write only to replace a stale problem.
        let is_terminating = problem.is_some_and(|problem| problem.cause == Cause::Terminating);
        if is_terminating && object.has_our_finalizer() && annotated_problem(object).is_none() {
            return;
        }

        if object.is_ours(view) || object.decoded.is_err() {
            self.set_health_annotations(health::values(&self.summary));
        } else {
            self.set_health_annotations([const { None }; 5]);
        }
    }

    fn set_health_annotations(&mut self, values: [Option<String>; 5]) {
        self.annotations.extend(HEALTH_ANNOTATIONS.into_iter().zip(values));
    }

    /// Has the report made again after `delay` at the latest.
    pub fn recheck_within(&mut self, delay: Option<Duration>) {
        if let Some(delay) = delay
            && self.recheck.is_none_or(|planned| delay < planned)
        {
            self.recheck = Some(delay);
        }
    }

    /// Edits the status, its conditions aside. Only the fields that differ from the `stored` ones are written.
    pub fn edit<S: Clone + Default + Serialize>(&mut self, stored: &Option<S>, edit: impl FnOnce(&mut S)) {
        let mut status = stored.clone().unwrap_or_default();
        let before = json!(status);
        edit(&mut status);
        let after = json!(status);

        // A field that the edit has emptied is only in `before`, and is written as null.
        for field in [field_names(&before), field_names(&after)].concat() {
            if before[field] != after[field] {
                self.fields.insert(field.clone(), after[field].clone());
            }
        }
    }

    /// Sets a list in the status, unless the `stored` status already has these items. An empty list is removed.
    pub fn set(&mut self, stored: &Value, field: &str, items: Vec<Value>) {
        if as_list(&stored[field]) != items {
            self.fields.insert(field.into(), list_or_null(items));
        }
    }

    /// The merge patch for `status`, unless it is already as reported.
    pub fn patch(&self, live: &Value, now: Timestamp) -> Option<Value> {
        let mut patch = Map::new();
        for (field, value) in &self.fields {
            // The official operator spells out some fields that are empty.
            let is_already_empty = value.is_null() && live[field] == "";
            if !is_already_empty {
                patch.insert(field.clone(), value.clone());
            }
        }

        let conditions = Condition::merge(Some(live), self.conditions.iter().cloned(), &self.removed, now);
        if conditions != as_list(&live["conditions"]) {
            patch.insert("conditions".into(), list_or_null(conditions));
        }
        unless_empty(patch)
    }

    /// The merge patch for the annotations, unless they are already as reported.
    pub fn annotation_patch(&self, object: &Object) -> Option<Value> {
        let mut patch = Map::new();
        for (key, value) in &self.annotations {
            if object.meta.annotation(key) != value.as_deref() {
                patch.insert(key.to_string(), json!(value));
            }
        }
        unless_empty(patch)
    }

    /// Whether the object is not ready yet, for a reason that healthy objects pass through.
    pub fn is_progressing(&self) -> bool {
        let Some(problem) = &self.summary.problem else {
            return false;
        };
        matches!(problem.cause.stage(), Stage::Routine | Stage::Pending)
    }

    /// Whether `patch` only reports routine progress: it changes nothing but conditions, and every true one stays true.
    pub fn is_progress_only(&self, live: &Value, patch: &Value) -> bool {
        let is_routine = self.summary.problem.as_ref().is_some_and(|problem| problem.cause.is_routine());
        let changes_only_conditions = field_names(patch) == ["conditions"];
        if !is_routine || !changes_only_conditions {
            return false;
        }
        let true_afterwards = true_condition_types(patch);
        true_condition_types(live).iter().all(|name| true_afterwards.contains(name))
    }
}

fn true_condition_types(status: &Value) -> Vec<&Value> {
    let conditions = as_list(&status["conditions"]).iter();
    conditions.filter(|condition| condition["status"] == "True").map(|condition| &condition["type"]).collect()
}

/// The keys of a JSON object. Any other value has none.
fn field_names(value: &Value) -> Vec<&String> {
    match value {
        Value::Object(fields) => fields.keys().collect(),
        _ => Vec::new(),
    }
}

/// The items of a JSON array. Any other value has none.
fn as_list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A list for a merge patch, in which null removes the field.
fn list_or_null(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { Value::Array(items) }
}

fn unless_empty(patch: Map<String, Value>) -> Option<Value> {
    if patch.is_empty() { None } else { Some(Value::Object(patch)) }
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
    fn a_fault_a_setback_or_a_new_field_is_more_than_progress() {
        let is_progress_only = |cause, name, url: &str| {
            let mut report = Report { conditions: vec![Condition::new(name, false, "R", "new")], ..Report::default() };
            report.edit(&stored(), |status| status.url = Some(url.into()));
            report.summary.problem = Some(Problem::new(cause, "new"));
            report.is_progress_only(&live(), &report.patch(&live(), NOW).unwrap())
        };
        assert!(is_progress_only(Cause::PodStarting, "Ours", "u"));
        assert!(!is_progress_only(Cause::CrashLoop, "Ours", "u"));
        assert!(!is_progress_only(Cause::PodStarting, "Theirs", "u"));
        assert!(!is_progress_only(Cause::PodStarting, "Ours", "another"));
    }

    #[test]
    fn empty_fields_and_retired_conditions_go_and_the_rest_stays() {
        let mut report = Report { removed: vec!["Ours"], ..Report::default() };
        report.edit(&stored(), |status| {
            status.url = None;
            status.devices = Vec::new();
        });
        assert_eq!(
            report.patch(&live(), NOW),
            Some(json!({ "url": null, "conditions": [{ "type": "Theirs", "status": "True" }] }))
        );
    }
}
