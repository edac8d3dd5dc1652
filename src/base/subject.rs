//! What one pass is about.

use std::fmt;

use compact_str::CompactString;
use tailkeeper_engine::{Kind, Meta, Name};

use super::labels;

/// A unit of work. At most one pass runs for a subject at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// A user's object and its children.
    Parent(Kind, Name),
    /// The title of a task, and the name of what it works on.
    Task(&'static str, CompactString),
}

impl Subject {
    /// The title of the task that lasts as long as the installation. Facts about the whole cluster are kept under it.
    pub const INSTALLATION: &str = "the installation";

    /// The parent that a child's labels name, if they call its type this, or `metrics_type` on a metrics child.
    pub fn labelled(meta: &Meta, kind: Kind, parent_type: &str, metrics_type: Option<&str>) -> Option<Subject> {
        if !labels::is_managed(meta) {
            return None;
        }
        let parent_named_by = |namespace_label, name_label| {
            let namespace = if kind.is_namespaced { meta.label(namespace_label)? } else { "" };
            Some(Subject::Parent(kind, Name::new(namespace, meta.label(name_label)?)))
        };
        if meta.label(labels::PARENT_TYPE) == Some(parent_type)
            && let Some(parent) = parent_named_by(labels::PARENT_NAMESPACE, labels::PARENT_NAME)
        {
            return Some(parent);
        }
        if meta.label(labels::METRICS_TYPE)? == metrics_type? {
            return parent_named_by(labels::METRICS_PARENT_NAMESPACE, labels::METRICS_PARENT_NAME);
        }
        None
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Parent(kind, name) => write!(f, "{kind} {name}"),
            Subject::Task(title, name) => write!(f, "{title}{name}"),
        }
    }
}
