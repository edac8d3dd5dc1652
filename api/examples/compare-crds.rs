//! Compares our CRDs with a folder of official ones: `cargo run -p tailkeeper-api --example compare-crds -- FOLDER`.
//!
//! Names, columns, fields, types, defaults and constraints must be equal, but for our category and our last column,
//! `Ready`, and the fields of newer releases, which are listed where the folder lacks them. Descriptions and messages
//! may differ, and CEL rules are compared by their verdicts. Exits 1 after listing the differences, or 2 if the folder
//! is unreadable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use kube::core::cel::{Validator, compile_schema};
use serde_json::{Map, Value, json};

const RULES: &str = "x-kubernetes-validations";
const READY_STATUS: &str = r#".status.conditions[?(@.type == "Ready")].status"#;

/// Fields that only newer official releases have: a CRD's plural, and a path in which `*` stands for a list's items.
const NEWER_FIELDS: [(&str, &str); 5] = [
    ("connectors", "status.devices.*.staticEndpoints"),
    ("peerrelays", "spec.service.ipFamilies"),
    ("peerrelays", "spec.service.ipFamilyPolicy"),
    ("peerrelays", "spec.service.port"),
    ("peerrelays", "spec.staticEndpoints"),
];

/// Each CRD's `spec`, by the CRD's name.
type Definitions = BTreeMap<String, Value>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let official = match &arguments[..] {
        [folder] => read_folder(Path::new(folder)),
        _ => Err("usage: compare-crds FOLDER".to_owned()),
    };
    let official = match official {
        Ok(official) => official,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::from(2);
        }
    };
    let mut ours = ours();
    take_newer_fields(&mut ours, &official).iter().for_each(|field| println!("{field}: known addition"));
    let differences = compare(&ours, &official);
    differences.iter().for_each(|difference| println!("{difference}"));
    println!("{} CRDs compared, {} differences", official.len(), differences.len());
    ExitCode::from(u8::from(!differences.is_empty()))
}

/// Goes through the YAML, since that is what users install.
fn ours() -> Definitions {
    parse(&tailkeeper_api::crds_yaml()).expect("our CRDs are YAML")
}

fn parse(yaml: &str) -> Result<Definitions, serde_saphyr::Error> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    let crds = documents.iter().filter(|document| document["kind"] == "CustomResourceDefinition");
    Ok(crds.map(|crd| (crd["metadata"]["name"].as_str().unwrap_or_default().into(), crd["spec"].clone())).collect())
}

fn read_folder(folder: &Path) -> Result<Definitions, String> {
    let blame = |path: &Path, error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let mut definitions = Definitions::new();
    for entry in folder.read_dir().map_err(|error| blame(folder, &error))? {
        let path = entry.map_err(|error| blame(folder, &error))?.path();
        if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            let text = std::fs::read_to_string(&path).map_err(|error| blame(&path, &error))?;
            definitions.extend(parse(&text).map_err(|error| blame(&path, &error))?);
        }
    }
    if definitions.is_empty() { Err(blame(folder, &"no YAML file here holds a CRD")) } else { Ok(definitions) }
}

/// Removes from `ours` the newer fields that `official` lacks, and names them. Those that it has are still compared.
fn take_newer_fields(ours: &mut Definitions, official: &Definitions) -> Vec<String> {
    let take = |(plural, path): (&str, &str)| {
        let (name, (parent, field)) = (format!("{plural}.tailscale.com"), path.rsplit_once('.')?);
        let step = |step| if step == "*" { "/items".to_owned() } else { format!("/properties/{step}") };
        let steps: String = parent.split('.').map(step).collect();
        let fields = format!("/versions/0/schema/openAPIV3Schema{steps}/properties");
        if official.get(&name)?.pointer(&fields)?.get(field).is_some() {
            return None;
        }
        ours.get_mut(&name)?.pointer_mut(&fields)?.as_object_mut()?.remove(field)?;
        Some(format!("{name} {}", path.replace(".*", "[*]")))
    };
    NEWER_FIELDS.into_iter().filter_map(take).collect()
}

fn compare(ours: &Definitions, official: &Definitions) -> Vec<String> {
    let mut differences = Differences::default();
    for name in ours.keys().chain(official.keys()).collect::<BTreeSet<_>>() {
        let [ours, official] = [ours, official].map(|side| side.get(name).unwrap_or(&Value::Null));
        differences.settings(name, &without_additions(ours), &without_additions(official));
    }
    differences.0
}

/// Drops the two deliberate additions. A column after the official ones moves nothing that a script reads.
fn without_additions(spec: &Value) -> Value {
    let mut spec = spec.clone();
    if spec["names"]["categories"] == json!(["tailscale"]) {
        spec["names"]["categories"].take();
    }
    let ready = json!({"name": "Ready", "type": "string", "jsonPath": READY_STATUS});
    if let Some(Value::Array(columns)) = spec.pointer_mut("/versions/0/additionalPrinterColumns") {
        columns.pop_if(|last| *last == ready);
    }
    spec
}

#[derive(Default)]
struct Differences(Vec<String>);

impl Differences {
    fn equal(&mut self, path: &str, ours: &Value, official: &Value) {
        let show = |value: &Value| match value {
            Value::Null => "absent".to_owned(),
            Value::Object(_) => "present".to_owned(),
            value => value.to_string(),
        };
        // A bound is a float on our side and an integer on the other.
        if ours != official && (ours.as_f64().is_none() || ours.as_f64() != official.as_f64()) {
            self.0.push(format!("{path}: ours {}, official {}", show(ours), show(official)));
        }
    }

    /// Everything around the schemas: names, scope, versions, subresources and columns.
    fn settings(&mut self, path: &str, ours: &Value, official: &Value) {
        match (ours, official) {
            (Value::Object(_), Value::Object(_)) => {
                for key in keys(ours, official).into_iter().filter(|key| *key != "description") {
                    let compare = if key == "openAPIV3Schema" { Self::schema } else { Self::settings };
                    compare(self, &format!("{path}.{key}"), &ours[key], &official[key]);
                }
            }
            (Value::Array(our_items), Value::Array(official_items)) => {
                for index in 0..our_items.len().max(official_items.len()) {
                    self.settings(&format!("{path}[{index}]"), &ours[index], &official[index]);
                }
            }
            _ => self.equal(path, ours, official),
        }
    }

    fn schema(&mut self, path: &str, ours: &Value, official: &Value) {
        if !(ours.is_object() && official.is_object()) {
            return self.equal(path, ours, official);
        }
        for key in keys(ours, official) {
            let (our_value, official_value) = (&ours[key], &official[key]);
            let here = format!("{path} {key}");
            match key {
                "description" => {}
                "properties" => keys(our_value, official_value)
                    .into_iter()
                    .for_each(|name| self.schema(&format!("{path}.{name}"), &our_value[name], &official_value[name])),
                "items" | "additionalProperties" => self.schema(&format!("{path}[*]"), our_value, official_value),
                "required" | "enum" => self.equal(&here, &sorted(our_value), &sorted(official_value)),
                RULES => self.0.extend(rules_disagree(ours, official).map(|example| format!("{here}: {example}"))),
                _ => self.equal(&here, our_value, official_value),
            }
        }
    }
}

fn keys<'a>(ours: &'a Value, official: &'a Value) -> BTreeSet<&'a str> {
    [ours, official].into_iter().filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn sorted(list: &Value) -> Value {
    let mut items = items(list).to_vec();
    items.sort_by_key(Value::to_string);
    items.into()
}

/// Runs both sides' rules on every combination of the fields and numbers that either names, as a create and as an
/// update. Returns the first value on which the verdicts differ.
fn rules_disagree(ours: &Value, official: &Value) -> Option<String> {
    let rules = [ours, official].into_iter().flat_map(|side| items(&side[RULES]));
    let words: BTreeSet<&str> = rules
        .filter_map(|rule| rule["rule"].as_str())
        .flat_map(|rule| rule.split(|c: char| !c.is_alphanumeric()))
        .collect();
    let values = samples(official, &words);
    let old_values = values.iter().filter(|_| words.contains("oldSelf")).map(Some).chain([None]);

    let validator = Validator::new();
    let compiled = [ours, official].map(|side| compile_schema(&json!({"properties": {"field": {RULES: side[RULES]}}})));
    for old in old_values {
        let old_object = old.map(|old| json!({"field": old}));
        for value in &values {
            let object = json!({"field": value});
            let accepts = |side| validator.validate_compiled(side, &object, old_object.as_ref()).is_ok();
            let [we_accept, they_accept] = compiled.each_ref().map(accepts);
            if we_accept != they_accept {
                let who = if we_accept { "ours" } else { "official" };
                return Some(format!(
                    "only {who} accepts {value}{}",
                    old.map(|old| format!(" after {old}")).unwrap_or_default()
                ));
            }
        }
    }
    None
}

/// Values of the schema that vary in the fields named by `words`, and around the numbers among them.
fn samples(schema: &Value, words: &BTreeSet<&str>) -> Vec<Value> {
    let literals = words.iter().filter_map(|word| word.parse::<u16>().ok()).map(u64::from);
    let numbers: BTreeSet<u64> = literals.flat_map(|n| [n.saturating_sub(1), n, n + 1]).chain(0..=3).collect();
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => items(&schema["enum"]).to_vec(),
        Some("boolean") => vec![false.into(), true.into()],
        Some("integer" | "number") => numbers.into_iter().map(Value::from).collect(),
        Some("array") => {
            let item = samples(&schema["items"], words).pop().unwrap_or_default();
            let lengths = numbers.range(schema["minItems"].as_u64().unwrap_or(0)..);
            lengths.map(|&length| (0..length).map(|_| item.clone()).collect()).collect()
        }
        Some("object") => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            fields.filter(|(name, _)| words.contains(name.as_str())).fold(vec![json!({})], |objects, (name, field)| {
                let always_set = field.get("default").is_some() || items(&schema["required"]).contains(&json!(name));
                let mut grown = if always_set { Vec::new() } else { objects.clone() };
                for value in samples(field, words) {
                    grown.extend(objects.iter().cloned().map(|mut object| {
                        object[name] = value.clone();
                        object
                    }));
                }
                grown
            })
        }
        _ => vec!["".into(), "a".into(), "b".into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEC: &str = "/versions/0/schema/openAPIV3Schema/properties/spec";

    /// The differences once the value at `pointer` is replaced in one side's copy of a CRD.
    fn after(plural: &str, pointer: &str, value: Value) -> Vec<String> {
        static OURS: std::sync::LazyLock<Definitions> = std::sync::LazyLock::new(ours);
        let name = format!("{plural}.tailscale.com");
        let original = Definitions::from([(name.clone(), OURS[&name].clone())]);
        let mut changed = original.clone();
        let pointer = pointer.replace("SPEC", SPEC);
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        changed.get_mut(&name).unwrap().pointer_mut(parent).unwrap()[key] = value;
        compare(&original, &changed)
    }

    #[test]
    fn a_copy_has_no_differences_and_a_missing_kind_is_one() {
        let (ours, mut copy) = (ours(), ours());
        assert_eq!(compare(&ours, &copy), [""; 0]);
        copy.remove("tailnets.tailscale.com");
        assert_eq!(compare(&ours, &copy), ["tailnets.tailscale.com: ours present, official absent"]);
    }

    #[test]
    fn a_newer_field_is_an_addition_only_where_the_other_side_lacks_it() {
        assert_eq!(take_newer_fields(&mut ours(), &ours()), [""; 0]);
        let mut older = ours();
        for (plural, fields, field) in [
            ("peerrelays", format!("{SPEC}/properties/service/properties"), "port"),
            ("connectors", SPEC.replace("/spec", "/status/properties/devices/items/properties"), "staticEndpoints"),
        ] {
            let crd = older.get_mut(&format!("{plural}.tailscale.com")).unwrap();
            crd.pointer_mut(&fields).unwrap().as_object_mut().unwrap().remove(field);
        }
        let mut ours = ours();
        assert_eq!(
            take_newer_fields(&mut ours, &older),
            [
                "connectors.tailscale.com status.devices[*].staticEndpoints",
                "peerrelays.tailscale.com spec.service.port"
            ]
        );
        assert_eq!(compare(&ours, &older), [""; 0]);
    }

    #[test]
    fn each_change_is_one_difference() {
        let changes = [
            ("proxygroups", "/names/categories", json!(["all"]), "names.categories"),
            ("proxygrouppolicies", "/versions/0/additionalPrinterColumns", json!([]), "Columns[0]: ours present"),
            ("proxygroups", "/versions/0/additionalPrinterColumns/4/name", json!("Up"), "Columns[4]: ours absent"),
            ("proxygroups", "/scope", json!("Namespaced"), "scope"),
            ("proxygroups", "/names/shortNames", json!(["pg", "p"]), "shortNames[1]: ours absent"),
            ("proxygroups", "/versions/0/additionalPrinterColumns/1/jsonPath", json!(".x"), "Columns[1].jsonPath"),
            ("proxygroups", "SPEC/properties/description", json!({"type": "string"}), "spec.description: ours absent"),
            ("proxygroups", "SPEC/properties/tags", Value::Null, "spec.tags: ours present"),
            ("proxygroups", "SPEC/properties/tags/items/pattern", json!("^tag:"), "spec.tags[*] pattern"),
            ("proxygroups", "SPEC/properties/replicas/minimum", json!(1), "replicas minimum"),
            ("proxygroups", "SPEC/properties/replicas/type", json!("string"), "replicas type"),
            ("proxygroups", "SPEC/required", json!([]), "spec required"),
            ("recorders", "SPEC/properties/replicas/default", json!(2), "default: ours 1, official 2"),
            ("recorders", "SPEC/properties/tailnet/x-kubernetes-validations", json!([]), r#"accepts "a" after """#),
            ("recorders", "SPEC/x-kubernetes-validations/0/rule", json!("self.replicas < 2"), "only ours accepts"),
            ("peerrelays", "SPEC/x-kubernetes-validations/0/rule", json!("true"), "only official accepts"),
        ];
        for (plural, pointer, value, expected) in changes {
            let differences = after(plural, pointer, value);
            assert!(matches!(&differences[..], [only] if only.contains(expected)), "{pointer}: {differences:?}");
        }
    }

    #[test]
    fn wording_order_and_our_additions_are_no_difference() {
        let columns = &ours()["proxygroups.tailscale.com"]["versions"][0]["additionalPrinterColumns"];
        let reworded = json!([{"rule": "!(self.replicas >= 2) || has(self.storage) && has(self.storage.s3)"}]);
        let changes = [
            ("recorders", "SPEC/description", json!("Other words.")),
            ("recorders", "SPEC/x-kubernetes-validations", reworded),
            ("proxygroups", "SPEC/properties/type/enum", json!(["kube-apiserver", "ingress", "egress"])),
            ("proxygroups", "/versions/0/additionalPrinterColumns", json!(items(columns)[..4])),
            ("proxygroups", "/names/categories", Value::Null),
        ];
        for (plural, pointer, value) in changes {
            assert_eq!(after(plural, pointer, value), [""; 0], "{pointer}");
        }
    }
}
