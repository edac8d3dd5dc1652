//! The fields that the API server drops from an object because its schema lacks them.

use serde_json::Value;
use tailkeeper_rules::{FieldPath, Segment};

use crate::read::{segment, shorten};

/// Unlike a [walk](super::walk), this mends nothing, has no limit, and takes in the status.
pub(super) fn pruned(schema: &Value, object: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    visit(schema, object, &mut Vec::new(), &mut found);
    found
}

fn visit(schema: &Value, value: &Value, path: &mut Vec<Segment>, found: &mut Vec<FieldPath>) {
    let keeps_unknown =
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    let is_root = path.is_empty();
    // No CRD decides what metadata holds.
    let fields = value.as_object().into_iter().flatten().filter(|(name, _)| !(is_root && *name == "metadata"));
    let fields = fields.map(|(name, field)| match &schema["additionalProperties"] {
        entries @ Value::Object(_) => (Segment::Key(shorten(name)), entries, field),
        _ => (segment(name), &schema["properties"][name], field),
    });
    let items = value.as_array().filter(|_| schema["items"].is_object()).into_iter().flatten();
    let items = items.enumerate().map(|(index, item)| (Segment::Index(index), &schema["items"], item));
    for (step, schema, value) in fields.chain(items) {
        path.push(step);
        if schema.is_object() {
            visit(schema, value, path, found);
        } else if !keeps_unknown {
            found.push(path.iter().cloned().collect());
        }
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_no_part_of_the_schema_admits_is_pruned() {
        let known = json!({ "type": "object", "properties": { "known": { "type": "string" } } });
        let schema = json!({ "properties": {
            "list": { "items": known }, "map": { "additionalProperties": known }, "bare": { "type": "object" },
            "open": { "x-kubernetes-preserve-unknown-fields": true, "properties": { "closed": known } },
        } });
        let both = json!({ "known": "", "new": { "inner": 1 } });
        let rows = [
            (json!({ "metadata": both, "list": "of another type" }), vec![]),
            (json!({ "new": both }), vec!["new"]),
            (json!({ "list": [{ "known": "" }, both] }), vec!["list[1].new"]),
            (json!({ "map": { "a/b": both } }), vec!["map[a/b].new"]),
            (json!({ "bare": { "metadata": 1 } }), vec!["bare.metadata"]),
            (json!({ "open": { "any": both, "closed": both } }), vec!["open.closed.new"]),
        ];
        for (object, expected) in rows {
            assert_eq!(Vec::from_iter(pruned(&schema, &object).iter().map(ToString::to_string)), expected, "{object}");
        }
    }
}
