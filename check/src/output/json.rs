//! The report as one JSON object. Its keys are interface: add, but do not rename.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::report::{Fault, Report, Unreadable};

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let summary = json!({
        "checked": report.checked,
        "skipped": report.skipped,
        "passedOver": report.passed_over,
        "denials": report.denials(),
        "warnings": report.warnings(),
    });
    writeln!(out, "{{")?;
    write_list(out, "findings", report.faults.iter().map(finding))?;
    write_list(out, "errors", report.unreadable.iter().map(error))?;
    write_list(out, "notes", report.notes.iter().map(|note| json!(note)))?;
    writeln!(out, "  \"summary\": {summary}\n}}")
}

/// An item a line, so that a long report is never held in memory twice.
pub(super) fn write_list(out: &mut impl Write, key: &str, items: impl Iterator<Item = Value>) -> io::Result<()> {
    write!(out, "  \"{key}\": [")?;
    let mut is_empty = true;
    for item in items {
        write!(out, "{}\n    {item}", if is_empty { "" } else { "," })?;
        is_empty = false;
    }
    writeln!(out, "{}],", if is_empty { "" } else { "\n  " })
}

fn finding(Fault { place, object, finding }: &Fault) -> Value {
    let place = place.as_ref();
    let mut fields = json!({
        "file": place.map(|place| &*place.file),
        "line": place.map(|place| place.at.line),
        "column": place.map(|place| place.at.column),
        "kind": object.kind,
        "namespace": Some(&object.namespace).filter(|namespace| !namespace.is_empty()),
        "name": object.name,
        "verdict": finding.verdict.as_str(),
        "rule": finding.rule.to_string(),
        "field": finding.field.to_string(),
        "problem": finding.problem,
        "fix": finding.fix,
    });
    if let Some(path) = &object.within {
        fields["within"] = json!(path);
    }
    fields
}

fn error(Unreadable { file, error }: &Unreadable) -> Value {
    json!({
        "file": file.as_deref(),
        "line": error.at.map(|at| at.line),
        "column": error.at.map(|at| at.column),
        "cause": error.cause,
    })
}
