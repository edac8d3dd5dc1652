//! SARIF 2.1.0, which code scanning services read.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};
use tailkeeper_rules::RuleId;

use super::json::write_list;
use crate::read::Position;
use crate::report::{Fault, Report, Unreadable};

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let rules = BTreeSet::from_iter(report.faults.iter().map(|fault| fault.finding.rule)).into_iter().map(rule);
    let driver = json!({"name": "tailkeeper", "version": tailkeeper_api::VERSION, "rules": Vec::from_iter(rules)});
    let notes = report.notes.iter().map(|note| json!({"level": "note", "message": message(note)}));
    let notifications = Vec::from_iter(report.unreadable.iter().map(error).chain(notes));
    let invocation =
        json!({"executionSuccessful": report.unreadable.is_empty(), "toolExecutionNotifications": notifications});
    writeln!(out, r#"{{"version": "2.1.0", "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "runs": [{{"#)?;
    write_list(out, "results", report.faults.iter().map(result))?;
    writeln!(out, r#"  "tool": {{"driver": {driver}}},"#)?;
    writeln!(out, r#"  "columnKind": "unicodeCodePoints", "invocations": [{invocation}]"#)?;
    writeln!(out, "}}]}}")
}

fn rule(id: RuleId) -> Value {
    let [name, why, fix] = [id.as_str(), id.why(), id.fix()].map(message);
    json!({"id": id.as_str(), "shortDescription": name, "fullDescription": why, "help": fix})
}

fn result(Fault { place, object, finding }: &Fault) -> Value {
    let live = || json!({"logicalLocations": [{"fullyQualifiedName": object.to_string()}]});
    json!({
        "ruleId": finding.rule.as_str(),
        "level": if finding.is_denial() { "error" } else { "warning" },
        "message": message(&format!("{object}: {finding}")),
        "locations": [place.as_ref().map_or_else(live, |place| location(&place.file, Some(place.at)))],
    })
}

fn error(Unreadable { file, error }: &Unreadable) -> Value {
    let locations = Vec::from_iter(file.as_ref().map(|file| location(file, error.at)));
    json!({"level": "error", "message": message(&error.cause), "locations": locations})
}

/// A reader takes braces for arguments, and `[text](target)` for a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", r"\](")})
}

fn location(file: &str, at: Option<Position>) -> Value {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", percent_encoding::utf8_percent_encode(file, RESERVED));
    let mut physical = json!({"artifactLocation": {"uri": uri}});
    at.inspect(|at| physical["region"] = json!({"startLine": at.line, "startColumn": at.column}));
    json!({"physicalLocation": physical})
}
