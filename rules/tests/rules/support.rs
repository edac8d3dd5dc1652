//! Manifests in, findings out.

use std::{fs, path::PathBuf};

use serde_json::Value;
use tailkeeper_rules::{Finding, Kind, Resource, Settings, World, validate};

pub fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The name and text of each file in `tests/cases`.
pub fn case_files() -> Vec<(String, String)> {
    let paths = fs::read_dir(repository().join("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .map(|path| (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap()))
        .collect();
    files.sort();
    files
}

pub fn documents(yaml: &str) -> Vec<Value> {
    yaml.split("\n---\n").map(|text| serde_saphyr::from_str(text).unwrap_or_else(|e| panic!("{e}\n{text}"))).collect()
}

pub fn kind_of(manifest: &Value) -> Option<Kind> {
    let group = manifest["apiVersion"].as_str()?.split_once('/').map_or("", |(group, _version)| group);
    Kind::find(group, manifest["kind"].as_str()?)
}

pub fn resource(manifest: &Value) -> Option<Resource> {
    Some(Resource::decode(kind_of(manifest)?, &manifest.to_string()).unwrap())
}

/// Judges the last manifest among the others; as an update, where it repeats one.
pub fn judge_with(settings: &Settings, manifests: &[Value]) -> Vec<Finding> {
    let (last, earlier) = manifests.split_last().unwrap();
    let mut world = World::new(settings);
    for manifest in earlier {
        match resource(manifest) {
            Some(resource) => drop(world.insert(resource)),
            None => world.insert_context(manifest),
        }
    }
    let new = resource(last).unwrap();
    validate(&new, world.get(new.kind(), new.namespace(), new.name()), settings, &world)
}

pub fn judge(manifests: &[Value]) -> Vec<Finding> {
    judge_with(&Settings::default(), manifests)
}

/// Each finding as `<verdict> <rule>`.
pub fn summary(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(|finding| format!("{} {}", finding.verdict.as_str(), finding.rule)).collect()
}

pub fn custom(kind: &str, name: &str, spec: Value) -> Value {
    serde_json::json!({"apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `annotations` are given without their `tailscale.com/` prefix.
pub fn service(namespace: &str, name: &str, annotations: &[(&str, &str)], spec: Value) -> Value {
    let annotations: Value = annotations.iter().map(|(key, value)| (format!("tailscale.com/{key}"), *value)).collect();
    let metadata = serde_json::json!({"namespace": namespace, "name": name, "annotations": annotations});
    serde_json::json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
}
