//! What docs/monitoring.md offers, each part with the real program that reads it.

mod alerts;
mod argocd;
mod dashboard;
mod kubectl;

use std::{collections::BTreeSet, fs, process::Command};

use regex::Regex;
use serde_json::{Value, json};
use tailkeeper_sandbox::Tool;

use crate::harness::run;

/// The names in the first column of the table under a heading of the page.
pub fn documented(heading: &str) -> BTreeSet<&'static str> {
    let mut sections = include_str!("../../../docs/monitoring.md").split("\n## ");
    let section = sections.find(|section| section.lines().next() == Some(heading)).expect("find the heading");
    let cells = section.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[track_caller]
fn assert_names_documented_metrics(text: &str) {
    let (metrics, pattern) = (documented("Metrics"), Regex::new(r"tailkeeper_(\w+)").unwrap());
    assert!(pattern.is_match(text), "no metric is named in {text}");
    for found in pattern.captures_iter(text) {
        let name = found[1].strip_suffix("_bucket").unwrap_or(&found[1]);
        assert!(metrics.contains(name), "docs/monitoring.md does not list {name}");
    }
}

/// Has promtool check a rule file, and then run unit tests against it.
#[track_caller]
fn promtool(rules: &Value, tests: Option<&Value>) {
    let folder = tempfile::tempdir().unwrap();
    let run_on = |verb: &str, file: &str, content: &Value| {
        let path = folder.path().join(file);
        fs::write(&path, content.to_string()).unwrap();
        run(Command::new(Tool::Promtool.locate().expect("find promtool")).args([verb, "rules"]).arg(path)).success();
    };
    run_on("check", "rules.json", rules);
    if let Some(tests) = tests {
        run_on("test", "tests.json", &json!({"rule_files": ["rules.json"], "tests": tests}));
    }
}
