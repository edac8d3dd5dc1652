//! The things to judge, as they are kept until all the input is read.

use crate::fragments::Fragment;
use crate::read::{Node, Position};
use crate::report::ObjectName;
use crate::source::Source;
use crate::subject::Subject;

/// The objects of one file, or a live one.
pub(crate) struct Batch {
    pub source: Option<Source>,
    /// Whether a kustomization stands beside the file and none lists it, so that it may not be applied.
    pub is_unlisted: bool,
    pub entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub name: ObjectName,
    pub at: Position,
    pub form: Form,
    pub has_namespace: bool,
    pub subject: Subject,
}

pub(crate) enum Form {
    /// With its number among the file's manifests.
    Manifest(usize),
    Fragment(Box<Fragment>),
    /// The values of the operator's chart, which are no object.
    OperatorValues(Node),
}

impl Entry {
    pub fn is_manifest(&self) -> bool {
        matches!(self.form, Form::Manifest(_))
    }

    /// Empty unless it names one itself.
    pub fn own_namespace(&self) -> &str {
        if self.has_namespace { &self.name.namespace } else { "" }
    }
}
