//! Walks the fields of a JSON merge patch.
//!
//! A field is a value that the patch sets or removes as a whole: anything but an object with members, so a list is one
//! field. It is named by its JSON pointer, such as `/spec/replicas`.

use serde_json::{Map, Value};

/// The pointers of all the patch's fields.
pub fn fields(patch: &Value) -> Vec<String> {
    let mut fields = Vec::new();
    collect_fields(patch, String::new(), &mut fields);
    fields
}

fn collect_fields(value: &Value, pointer: String, fields: &mut Vec<String>) {
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                collect_fields(member, member_pointer(&pointer, key), fields);
            }
        }
        _ => fields.push(pointer),
    }
}

/// The patch with only the fields whose pointers `keep` accepts. `None` if no field is left.
pub fn filter(patch: Value, keep: impl Fn(&str) -> bool) -> Option<Value> {
    filter_at(patch, "", &keep)
}

fn filter_at(value: Value, pointer: &str, keep: &impl Fn(&str) -> bool) -> Option<Value> {
    let members = match value {
        Value::Object(members) if !members.is_empty() => members,
        field if keep(pointer) => return Some(field),
        _ => return None,
    };
    let mut kept = Map::new();
    for (key, member) in members {
        if let Some(member) = filter_at(member, &member_pointer(pointer, &key), keep) {
            kept.insert(key, member);
        }
    }
    if kept.is_empty() { None } else { Some(Value::Object(kept)) }
}

fn member_pointer(parent: &str, key: &str) -> String {
    let escaped = key.replace('~', "~0").replace('/', "~1");
    format!("{parent}/{escaped}")
}

/// A pointer as Kubernetes users write a field: `/spec/replicas` gives `spec.replicas`.
pub fn dotted_path(pointer: &str) -> String {
    let dotted = pointer.trim_start_matches('/').replace('/', ".");
    dotted.replace("~1", "/").replace("~0", "~")
}
