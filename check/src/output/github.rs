//! Workflow commands, which GitHub Actions shows on the lines of a pull request.

use std::io::{self, Write};

use super::{printable, summary};
use crate::read::Position;
use crate::report::{Fault, Report, Unreadable};

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for Fault { place, object, finding } in &report.faults {
        let level = if finding.is_denial() { "error" } else { "warning" };
        let location = location(place.as_ref().map(|place| &*place.file), place.as_ref().map(|place| place.at));
        writeln!(out, "::{level} {location}title={}::{}", finding.rule, data(&format!("{object}: {finding}")))?;
    }
    for Unreadable { file, error } in &report.unreadable {
        let message = format!("{}: {}", file.as_deref().unwrap_or("cluster"), error.cause);
        writeln!(out, "::error {}title=unreadable input::{}", location(file.as_deref(), error.at), data(&message))?;
    }
    for note in &report.notes {
        writeln!(out, "::notice::{}", data(note))?;
    }
    writeln!(out, "{}", summary(report))
}

fn location(file: Option<&str>, at: Option<Position>) -> String {
    let Some(file) = file else { return String::new() };
    let line = at.map(|at| format!("line={},col={},", at.line, at.column)).unwrap_or_default();
    format!("file={},{line}", data(file).replace(':', "%3A").replace(',', "%2C"))
}

/// With no line break left in it, users' text cannot start a command of its own.
fn data(text: &str) -> String {
    printable(text).replace('%', "%25")
}
