//! What one pass is about, and which objects belong to it.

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
        let by = |[type_key, namespace, name]: [&str; 3], wanted: &str| {
            meta.label(type_key).filter(|found| *found == wanted && labels::is_managed(meta))?;
            let namespace = if kind.is_namespaced { meta.label(namespace)? } else { "" };
            Some(Subject::Parent(kind, Name::new(namespace, meta.label(name)?)))
        };
        by([labels::PARENT_TYPE, labels::PARENT_NAMESPACE, labels::PARENT_NAME], parent_type).or_else(|| {
            by([labels::METRICS_TYPE, labels::METRICS_PARENT_NAMESPACE, labels::METRICS_PARENT_NAME], metrics_type?)
        })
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
