//! `file:line:column:` lines, which editors and terminals turn into links.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::printable;
use crate::read::Position;
use crate::report::{Fault, Place, Report};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

pub(crate) fn write_faults(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for Fault { place, object, finding } in &report.faults {
        let style = if finding.is_denial() { RED } else { YELLOW };
        if let Some(place) = place {
            write!(out, "{BOLD}{}:{BOLD:#} ", location(&place.file, Some(place.at)))?;
        }
        let [object, message] = [object.to_string(), finding.to_string()].map(|text| printable(&text));
        writeln!(out, "{style}{}:{style:#} {object}: {message}", finding.verdict.as_str())?;
        if let Some(Place { at, excerpt: Some(line), .. }) = place {
            let line = line.replace('\t', " ");
            let indent = printable(&line.chars().take((at.column as usize).saturating_sub(1)).collect::<String>())
                .chars()
                .count();
            writeln!(out, "{DIM}{:>6} |{DIM:#} {}", at.line, printable(&line))?;
            writeln!(out, "{DIM}{:>6} |{DIM:#} {:indent$}{style}^{style:#}", "", "")?;
        }
    }
    Ok(())
}

pub(crate) fn write_unchecked(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for unreadable in &report.unreadable {
        let location = location(unreadable.file.as_deref().unwrap_or("cluster"), unreadable.error.at);
        writeln!(out, "{BOLD}{location}:{BOLD:#} {RED}error:{RED:#} {}", printable(&unreadable.error.cause))?;
    }
    report.notes.iter().try_for_each(|note| writeln!(out, "{BOLD}note:{BOLD:#} {}", printable(note)))
}

fn location(file: &str, at: Option<Position>) -> String {
    printable(file) + &at.map(|at| format!(":{}:{}", at.line, at.column)).unwrap_or_default()
}
