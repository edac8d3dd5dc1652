//! Walks an object along its structural schema, reporting faults and mending the plain ones.

use serde_json::{Map, Value};
use tailkeeper_rules::{FieldPath, Segment, quote};

use super::scalar::{Complaint, Patterns, check_integer, check_string};
use super::{Outcome, fault};
use crate::read::{segment, shorten};
use crate::spelling::{is_slip, nearest};

const MAX_FINDINGS: usize = 100;

pub(super) fn conform(schema: &Value, object: &mut Value, patterns: &Patterns) -> Outcome {
    let mut walk = Walk { patterns, path: Vec::new(), outcome: Outcome { findings: Vec::new(), is_whole: true } };
    walk.value(schema, object);
    walk.outcome
}

struct Walk<'a> {
    patterns: &'a Patterns,
    path: Vec<Segment>,
    outcome: Outcome,
}

impl Walk<'_> {
    fn is_full(&self) -> bool {
        self.outcome.findings.len() >= MAX_FINDINGS
    }

    fn report(&mut self, (problem, fix): Complaint) {
        if self.is_full() {
            self.outcome.is_whole = false;
            return;
        }
        self.outcome.findings.push(fault(self.path.iter().cloned().collect::<FieldPath>(), problem, fix));
    }

    fn within<T>(&mut self, segment: Segment, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(segment);
        let result = visit(self);
        self.path.pop();
        result
    }

    /// Returns false if the value cannot stay in the object.
    fn value(&mut self, schema: &Value, value: &mut Value) -> bool {
        if !(self.has_type(schema, value) && self.is_listed(schema, value)) {
            self.outcome.is_whole = false;
            return false;
        }
        let complaint = match value {
            Value::String(text) => check_string(schema, text, self.patterns),
            Value::Number(number) => number.as_i64().and_then(|number| check_integer(schema, number)),
            Value::Array(items) => self.list(schema, items),
            Value::Object(fields) if schema["properties"].is_object() => self.object(schema, fields),
            Value::Object(entries) if schema["additionalProperties"].is_object() => self.map(schema, entries),
            _ => None,
        };
        complaint.into_iter().for_each(|complaint| self.report(complaint));
        true
    }

    fn has_type(&mut self, schema: &Value, value: &mut Value) -> bool {
        let wanted = schema["type"].as_str().unwrap_or(match (&*value, schema["x-kubernetes-int-or-string"] == true) {
            (Value::Number(number), true) if number.is_i64() => "integer",
            (_, true) => "string",
            (value, false) => type_of(value),
        });
        let found = type_of(value);
        if found == wanted {
            return true;
        }
        let (mended, fix) = match (wanted, &*value) {
            ("string", Value::Bool(_) | Value::Number(_)) => (Some(value.to_string().into()), "put it in quotes"),
            ("integer", Value::String(text)) => {
                (text.parse::<i64>().ok().map(Value::from), "write digits, with no quotes")
            }
            ("boolean", Value::String(text)) => {
                (text.parse::<bool>().ok().map(Value::from), "write true or false, with no quotes")
            }
            ("boolean", _) => (None, "write true or false"),
            ("integer", _) => (None, "write a whole number within 64 bits"),
            ("array", _) => (None, "start each item with a dash"),
            ("object", _) => (None, "write `key: value` lines, indented below it"),
            _ => (None, "write a single value"),
        };
        self.report((format!("is {}, not {}", in_words(found), in_words(wanted)), fix.into()));
        mended.map(|mended| *value = mended).is_some()
    }

    fn is_listed(&mut self, schema: &Value, value: &mut Value) -> bool {
        let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) else { return true };
        let allowed: Vec<&str> = allowed.iter().filter_map(Value::as_str).filter(|name| !name.is_empty()).collect();
        let text = value.as_str().unwrap_or_default();
        self.report((format!("{} is not a known value", quote(text)), format!("use one of {}", allowed.join(", "))));
        let meant = allowed.into_iter().find(|name| name.eq_ignore_ascii_case(text));
        meant.map(|meant| *value = meant.into()).is_some()
    }

    fn list(&mut self, schema: &Value, items: &mut Vec<Value>) -> Option<Complaint> {
        let too_few = schema["minItems"].as_u64().filter(|least| (items.len() as u64) < *least);
        let key = schema["x-kubernetes-list-map-keys"][0].as_str();
        let mut seen = std::collections::HashSet::new();
        let mut indexes = 0..;
        items.retain_mut(|item| {
            self.within(Segment::Index(indexes.next().unwrap_or_default()), |walk| {
                if let Some(key) = key.filter(|key| item[key].as_str().is_some_and(|id| !seen.insert(id.to_owned()))) {
                    walk.report((format!("repeats the {key} of an earlier item"), "remove one of them".into()));
                }
                walk.value(&schema["items"], item)
            })
        });
        too_few.map(|least| ("has too few items".into(), format!("list at least {least}")))
    }

    fn map(&mut self, schema: &Value, entries: &mut Map<String, Value>) -> Option<Complaint> {
        entries.retain(|key, value| {
            self.within(Segment::Key(shorten(key)), |walk| {
                check_string(&schema["propertyNames"], key, walk.patterns).into_iter().for_each(|bad| walk.report(bad));
                !value.is_null() && walk.value(&schema["additionalProperties"], value)
            })
        });
        None
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>) -> Option<Complaint> {
        let known = schema["properties"].as_object()?;
        let unknown;
        (*fields, unknown) = std::mem::take(fields).into_iter().partition(|(name, _)| known.contains_key(name));
        fields.retain(|_, value| !value.is_null());
        let mut written: Vec<String> = fields.keys().cloned().collect();
        fields.retain(|name, value| self.within(segment(name), |walk| walk.value(&known[name], value)));

        for (name, value) in unknown {
            let meant = self.within(segment(&name), |walk| walk.unknown_field(&name, schema));
            // Read it as what was meant, unless that is given too or would not fit either.
            if let Some(meant) = meant.filter(|meant| !written.contains(meant)) {
                let mut value = value;
                if conform(&known[&meant], &mut value, self.patterns).findings.is_empty() {
                    fields.insert(meant.clone(), value);
                } else {
                    self.outcome.is_whole = false;
                }
                written.push(meant);
            }
        }
        for (name, field) in known.iter().filter(|(name, _)| !written.contains(name)) {
            if let Some(default) = field.get("default") {
                fields.insert(name.clone(), default.clone());
            } else if schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)) {
                self.within(segment(name), |walk| walk.report(("is required".into(), how_to_set(field))));
                self.outcome.is_whole = false;
            }
        }
        None
    }

    /// Reports the field, and returns the one that it is surely a slip for.
    fn unknown_field(&mut self, name: &str, schema: &Value) -> Option<String> {
        let known = schema["properties"].as_object().filter(|_| !self.is_full())?;
        let guess = nearest(name, known.keys().map(String::as_str))?;
        let is_sure = is_slip(name, guess);
        let parent = known.iter().find(|(_, field)| field["properties"].get(name).is_some());
        let fix = match parent {
            _ if is_sure => format!("did you mean {guess}?"),
            Some((parent, _)) => {
                let or = longer_name(known, name).map(|other| format!(", or use {other}")).unwrap_or_default();
                format!("it belongs under {parent}, so check its indentation{or}")
            }
            None => "remove it or check its indentation".into(),
        };
        self.report(("is not a known field".into(), fix));
        self.outcome.is_whole &= is_sure || parent.is_none();
        is_sure.then(|| guess.into())
    }
}

/// A field one level down whose name ends in this one, as `advertiseRoutes` does in `routes`.
fn longer_name(known: &Map<String, Value>, name: &str) -> Option<String> {
    known.iter().find_map(|(parent, field)| {
        let mut children = field["properties"].as_object()?.keys();
        let child = children.find(|it| it.len() > name.len() && it.to_lowercase().ends_with(&name.to_lowercase()))?;
        Some(format!("{parent}.{child}"))
    })
}

fn how_to_set(field: &Value) -> String {
    match (field["enum"].as_array(), field["type"].as_str()) {
        (Some(values), _) => {
            format!("set it to one of {}", values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "))
        }
        (None, Some("object")) if field.get("required").is_none() => "add it, as {} if it needs no fields".into(),
        _ => "add it".into(),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn in_words(type_: &str) -> &'static str {
    match type_ {
        "null" => "empty",
        "boolean" => "a boolean",
        "integer" => "an integer",
        "number" => "a decimal number",
        "array" => "a list",
        "object" => "a map",
        _ => "a string",
    }
}
