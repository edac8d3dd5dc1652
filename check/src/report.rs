//! What a run found.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use tailkeeper_rules::Finding;

use crate::read::{Position, ReadError};

#[derive(Debug, Default)]
pub(crate) struct Report {
    /// In the order of the input.
    pub faults: Vec<Fault>,
    pub unreadable: Vec<Unreadable>,
    /// Checks that could not be made.
    pub notes: Vec<String>,
    /// The objects that are ours or meant to be, those in fragments included.
    pub checked: usize,
    /// Documents that are no such object and hold none.
    pub skipped: usize,
    /// Files that a search found and that were not judged, and folders that it left out.
    pub passed_over: usize,
}

impl Report {
    pub fn denials(&self) -> usize {
        self.faults.iter().filter(|fault| fault.finding.is_denial()).count()
    }

    pub fn warnings(&self) -> usize {
        self.faults.len() - self.denials()
    }

    pub fn exit_code(&self, deny_warnings: bool) -> u8 {
        let failures = if deny_warnings { self.faults.len() } else { self.denials() };
        if self.unreadable.is_empty() { u8::from(failures > 0) } else { 2 }
    }
}

#[derive(Debug)]
pub(crate) struct Fault {
    /// Absent for a live object.
    pub place: Option<Place>,
    pub object: ObjectName,
    pub finding: Finding,
}

#[derive(Debug)]
pub(crate) struct Place {
    pub file: Arc<str>,
    pub at: Position,
    /// The line itself, if it is fit to show.
    pub excerpt: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Unreadable {
    /// Absent if it is the cluster that could not be read.
    pub file: Option<Arc<str>>,
    pub error: ReadError,
}

/// Any part may be empty in a faulty manifest.
#[derive(Clone, Debug)]
pub(crate) struct ObjectName {
    pub kind: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
    /// For a fragment, its path in its document.
    pub within: Option<Box<str>>,
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.kind.is_empty() { "object" } else { &self.kind })?;
        match (&*self.namespace, &*self.name) {
            (_, "") => {}
            ("", name) => write!(f, " {name}")?,
            (namespace, name) => write!(f, " {namespace}/{name}")?,
        }
        match &self.within {
            Some(path) => write!(f, " in {path}"),
            None => Ok(()),
        }
    }
}
