//! Collects the differences that one check finds.

use std::fmt::Display;

use serde_json::Value;

use crate::doctor::report::{Difference, Outcome, counted};

/// How much the operator relies on a field's being there.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// It cannot work without.
    Required,
    /// It knows less without.
    Expected,
    /// The API leaves it out when it is empty.
    Optional,
}

/// A field that the operator reads.
pub struct Field {
    pub name: &'static str,
    /// As [`type_of`] names it.
    pub type_: &'static str,
    pub presence: Presence,
}

impl Field {
    pub const fn new(name: &'static str, type_: &'static str, presence: Presence) -> Self {
        Self { name, type_, presence }
    }
}

/// What is given as `found` must be our own words, statuses and counts, since the report is meant to be published.
#[derive(Default)]
pub struct Comparison {
    differences: Vec<Difference>,
    /// What the first difference that matters breaks.
    broken: Option<&'static str>,
}

impl Comparison {
    /// Notes a difference that the operator copes with.
    pub fn differs(&mut self, call: &'static str, assumed: impl Display, found: impl Display) {
        self.differences.push(Difference { call, assumed: assumed.to_string(), found: found.to_string() });
    }

    /// Notes that a difference has this effect on the operator.
    pub fn breaks(&mut self, effect: &'static str) {
        self.broken.get_or_insert(effect);
    }

    pub fn compare_fields(&mut self, call: &'static str, objects: &[&Value], fields: &[Field]) {
        for Field { name, type_, presence } in fields {
            let assumed = format!("{name} as {type_}");
            let types: Vec<&str> = objects.iter().map(|object| type_of(&object[name])).collect();

            if let Some(other) = types.iter().find(|found| **found != NOTHING && *found != type_) {
                self.differs(call, &assumed, other);
                self.breaks("the operator cannot read the answer");
            }
            let missing = types.iter().filter(|found| **found == NOTHING).count();
            if missing > 0 && *presence != Presence::Optional {
                self.differs(call, &assumed, format_args!("none in {missing} of {}", objects.len()));
                if *presence == Presence::Required {
                    self.breaks("the answer lacks a field that the operator needs");
                }
            }
        }
    }

    /// The outcome, with this message if nothing differs.
    pub fn finish(self, as_assumed: impl Display) -> Outcome {
        let outcome = match self.broken {
            Some(effect) => Outcome::failed(effect, "report the differences that are listed for this check as a bug"),
            None if self.differences.is_empty() => Outcome::passed(as_assumed),
            None => Outcome::passed(format_args!(
                "{}, which the operator copes with",
                counted(self.differences.len(), "difference")
            )),
        };
        self.attach_to(outcome)
    }

    pub fn attach_to(self, mut outcome: Outcome) -> Outcome {
        outcome.differences = self.differences;
        outcome
    }
}

const NOTHING: &str = "nothing";
pub const TEXT: &str = "a string";
pub const FLAG: &str = "a boolean";
pub const LIST: &str = "a list";
pub const MAP: &str = "an object";

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => NOTHING,
        Value::Bool(_) => FLAG,
        Value::Number(_) => "a number",
        Value::String(_) => TEXT,
        Value::Array(_) => LIST,
        Value::Object(_) => MAP,
    }
}
