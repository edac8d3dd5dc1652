//! The part of a group's Pod template that changes with its size: a volume and a mount for each replica's config.
//!
//! A Pod reads only its own config, so the others' volumes make no difference to it.

use serde_json::Value;
use tailkeeper_engine::sha256_hex;

use super::pod::CONFIG_VOLUME_PREFIX;
use crate::base::labels::PARENT_TYPE;

const VOLUMES: &str = "/spec/volumes";
const MOUNTS: &str = "/spec/containers/0/volumeMounts";

/// Whether the template is a ProxyGroup's. Only a group's Pods run on when their config volumes change.
pub fn is_of_group(template: &Value) -> bool {
    template["metadata"]["labels"][PARENT_TYPE] == "proxygroup"
}

/// How many replicas the template has a config volume for.
pub fn count(template: &Value) -> usize {
    config_entries(template, VOLUMES).count()
}

/// A digest of the template that is the same at every size of its group.
pub fn digest_without(template: &Value) -> String {
    let mut template = template.clone();
    for list in [VOLUMES, MOUNTS] {
        if let Some(Value::Array(entries)) = template.pointer_mut(list) {
            entries.retain(|entry| !is_config(entry));
        }
    }
    template.sort_all_objects();
    sha256_hex(template.to_string())[..16].into()
}

/// Gives `template` config volumes for the replicas that `generated` has them for, and changes nothing else.
pub fn resize(template: &mut Value, generated: &Value) {
    for list in [VOLUMES, MOUNTS] {
        let Some(Value::Array(entries)) = template.pointer_mut(list) else { continue };
        let mut resized = Vec::new();
        for wanted in config_entries(generated, list) {
            let existing = entries.iter().find(|entry| entry["name"] == wanted["name"]);
            resized.push(existing.unwrap_or(wanted).clone());
        }

        let start = entries.iter().position(is_config).unwrap_or(0);
        entries.retain(|entry| !is_config(entry));
        entries.splice(start..start, resized);
    }
}

fn config_entries<'a>(template: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    let entries = template.pointer(list).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
    entries.iter().filter(|entry| is_config(entry))
}

fn is_config(volume_or_mount: &Value) -> bool {
    volume_or_mount["name"].as_str().is_some_and(|name| name.starts_with(CONFIG_VOLUME_PREFIX))
}
