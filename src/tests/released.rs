//! What users' scripts and programs name stays. `released.txt` only ever gains lines.

use std::collections::BTreeSet;

use clap::CommandFactory;
use regex::Regex;
use serde_json::Value;
use tailkeeper_rules::RuleId;

fn settings() -> Vec<String> {
    let mut names = Vec::new();
    for command in crate::cli::Command::command().get_subcommands() {
        for argument in command.get_arguments() {
            let long = argument.get_long().into_iter().chain(argument.get_all_aliases().into_iter().flatten());
            let flags = long.map(|it| format!("--{it}")).chain(argument.get_short().map(|it| format!("-{it}")));
            names.extend(flags.map(|flag| format!("flag {} {flag}", command.get_name())));
            names.extend(argument.get_env().map(|it| format!("variable {}", it.display())));
        }
    }
    names
}

fn values(path: &str, value: &Value) -> Vec<String> {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => fields.iter().flat_map(|(key, value)| values(&format!("{path}.{key}"), value)).collect(),
        None => vec![format!("value {}", &path[1..])],
    }
}

fn metrics() -> Vec<String> {
    let source = concat!(include_str!("../metrics/mod.rs"), include_str!("../metrics/objects.rs"));
    let name_and_help = Regex::new(r#""([a-z_]+)",\s+"[A-Z1]"#).unwrap();
    name_and_help.captures_iter(source).map(|found| format!("metric {}", &found[1])).collect()
}

#[test]
fn no_released_name_is_lost_and_every_new_one_is_listed() {
    let chart = values("", &serde_saphyr::from_str(include_str!("../../deploy/chart/values.yaml")).unwrap());
    let rules = RuleId::ALL.iter().map(|rule| format!("rule {rule}")).collect();
    let names = BTreeSet::from_iter([settings(), chart, metrics(), rules].concat());
    let released = BTreeSet::from_iter(include_str!("released.txt").lines().map(String::from));
    assert_eq!(Vec::from_iter(released.difference(&names)), [""; 0], "these were released, and must keep working");
    let new = Vec::from_iter(names.difference(&released).cloned());
    assert!(new.is_empty(), "add these to released.txt:\n{}", new.join("\n"));
}
