//! The text output of `plan`.

use std::fmt::{self, Display, Formatter};

use tailkeeper_engine::Name;

use super::report::{Fault, InheritedTemplate, PlanReport, Restart, Write};
use super::unknown_fields;
use crate::base::printable;

impl Display for PlanReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        section(f, "Writes to the cluster", &self.writes)?;
        section(f, "Other changes", &self.calls)?;
        section(f, "Pods that would restart", &self.restarts)?;
        section(f, "Older Pod templates that are kept, and what `tailkeeper refresh` would change", &self.inherited)?;
        section(f, "Refused by the rules; their proxies would run on", &self.refused)?;
        section(f, "Waiting for something else", &self.blocked)?;
        section(f, "Warnings", &self.warnings)?;
        section(f, "Would stop working", &self.unsupported)?;
        section(f, unknown_fields::TITLE, &self.unknown_fields)?;
        section(f, "Notes", &self.notes)?;

        if !self.has_changes() {
            return writeln!(f, "Nothing to change.");
        }
        let writes = self.writes.len();
        let calls = self.calls.len();
        let pods: usize = self.restarts.iter().map(|restart| restart.pods.len()).sum();
        writeln!(f, "Writes: {writes}. Other changes: {calls}. Pods restarted: {pods}.")
    }
}

/// Writes a title, a line for each entry, and a blank line. A section without entries is left out.
fn section(f: &mut Formatter<'_>, title: &str, entries: impl IntoIterator<Item = impl Display>) -> fmt::Result {
    let lines: Vec<String> = entries.into_iter().map(|entry| entry.to_string()).collect();
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(f, "{title}")?;
    for line in &lines {
        writeln!(f, "  {}", printable(line))?;
    }
    writeln!(f)
}

impl Display for Write {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let request = &self.request;
        write!(f, "{} {} {}", request.verb, request.kind, Name::new(&request.namespace, &request.name))?;
        let fields = self.fields.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        if !fields.is_empty() {
            write!(f, ": {fields}")?;
        }
        Ok(())
    }
}

impl Display for Restart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let when = if self.in_turn { ", in turn" } else { "" };
        write!(f, "{} ({}){when}: {}", self.workload, self.pods.join(", "), self.because.join(", "))
    }
}

impl Display for InheritedTemplate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.object, self.workload, self.differences.join(", "))
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.message)
    }
}
