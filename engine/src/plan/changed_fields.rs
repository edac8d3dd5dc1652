//! Names the fields that a patch changes, for messages.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::equal::{equal, is_default, keys};

/// Where a value is in an object.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// As shown to the user, such as `spec.containers[proxy].image`.
    path: &'a str,
    /// The key of the map that holds the value.
    container: &'a str,
    key: &'a str,
}

/// The paths of the fields that a patch changes. Only images come with their values, since others may be secret.
pub fn changed_fields(patch: &Value, live: &Value) -> Vec<String> {
    let mut fields = Vec::new();
    for key in keys(patch) {
        collect(Place { path: key, container: "", key }, &patch[key], &live[key], &mut fields);
    }
    fields
}

fn collect(place: Place, want: &Value, have: &Value, fields: &mut Vec<String>) {
    match (want, have) {
        (Value::Object(wanted), Value::Object(_) | Value::Null) => collect_in_map(place, wanted, have, fields),
        _ if equal(place.container, place.key, want, have) => {}
        (Value::Array(wanted), Value::Array(had)) => collect_in_list(place, wanted, had, fields),
        _ if place.key == "image" => fields.push(format!("{} ({have} to {want})", place.path)),
        _ => fields.push(place.path.to_owned()),
    }
}

fn collect_in_map(place: Place, wanted: &Map<String, Value>, have: &Value, fields: &mut Vec<String>) {
    for (key, want) in wanted {
        let path = format!("{}.{key}", place.path);
        collect(Place { path: &path, container: place.key, key }, want, &have[key], fields);
    }

    // A patch names what it removes from a map, but replaces a list's items whole.
    let is_in_list = place.path.contains('[');
    if is_in_list {
        for key in keys(have) {
            if !wanted.contains_key(key) && !is_default(place.key, key, have) {
                fields.push(format!("{}.{key}", place.path));
            }
        }
    }
}

/// Compares two lists that differ, item by item if those have names.
fn collect_in_list(place: Place, wanted: &[Value], had: &[Value], fields: &mut Vec<String>) {
    let count_before = fields.len();
    let names: BTreeSet<&str> = wanted.iter().chain(had).filter_map(|item| item["name"].as_str()).collect();
    for name in names {
        let path = format!("{}[{name}]", place.path);
        match (last_named(wanted, name), last_named(had, name)) {
            (Some(want), Some(have)) => collect(Place { path: &path, ..place }, want, have, fields),
            _ => fields.push(path),
        }
    }

    // The difference is in the order, or in items without names.
    if fields.len() == count_before {
        fields.push(place.path.to_owned());
    }
}

fn last_named<'a>(items: &'a [Value], name: &str) -> Option<&'a Value> {
    items.iter().rfind(|item| item["name"] == name)
}
