//! Prints a command's findings, as text or as JSON, and its progress.

use std::fmt::Display;
use std::io::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print(self, findings: &(impl Display + serde::Serialize)) -> std::io::Result<()> {
        let text = match self {
            Self::Text => findings.to_string(),
            Self::Json => format!("{:#}\n", serde_json::json!(findings)),
        };
        ignore_closed_pipe(std::io::stdout().write_all(text.as_bytes()))
    }
}

/// A reader that leaves early, such as `head`, changes nothing about the findings, and so about the exit code.
pub fn ignore_closed_pipe(written: std::io::Result<()>) -> std::io::Result<()> {
    match written {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Prints a line and ignores errors: a reader that leaves early, such as `head`, must not stop the work halfway.
pub fn print_progress(line: &str) {
    _ = writeln!(std::io::stdout(), "{line}");
}
