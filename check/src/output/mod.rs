//! The report, for people and for machines.

pub(crate) mod github;
pub(crate) mod json;
pub(crate) mod sarif;
pub(crate) mod text;

use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use clap::ColorChoice;

use crate::report::Report;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people
    #[default]
    Text,
    /// One JSON object
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub(crate) fn print(report: &Report, format: Format, color: ColorChoice) -> io::Result<()> {
    let color = match color {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    };
    let mut out = BufWriter::new(AutoStream::new(io::stdout().lock(), color));
    match format {
        Format::Text => {
            text::write_faults(report, &mut out)?;
            out.flush()?;
            text::write_unchecked(report, &mut AutoStream::new(io::stderr().lock(), color))?;
            writeln!(out, "{}", summary(report))?;
        }
        Format::Json => json::write(report, &mut out)?,
        Format::Github => github::write(report, &mut out)?,
        Format::Sarif => sarif::write(report, &mut out)?,
    }
    out.flush()
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn summary(report: &Report) -> String {
    let (denials, warnings) = (count(report.denials(), "denial"), count(report.warnings(), "warning"));
    let mut line = format!("{} checked: {denials}, {warnings}", count(report.checked, "object"));
    if !report.unreadable.is_empty() {
        line += &format!(", {}", count(report.unreadable.len(), "unreadable input"));
    }
    if report.skipped > 0 {
        line += &format!(" ({} skipped)", count(report.skipped, "other document"));
    }
    if report.passed_over > 0 {
        line += &format!(" ({} passed over)", count(report.passed_over, "file"));
    }
    line
}

/// Escapes what a terminal would obey or hide: control characters, and invisible or reordering marks.
fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}
