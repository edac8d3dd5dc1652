//! Whom each subject's passes are charged to, in both loops.

use tailkeeper_engine::Flow;

use crate::base::Subject;

/// A parent in a namespace is charged to that. Any other subject is charged to the namespace that wakes it.
pub fn flow_of(subject: &Subject) -> Flow {
    match subject {
        Subject::Parent(kind, name) if kind.is_namespaced => Flow::of_namespace(&name.namespace),
        Subject::Parent(kind, _) => Flow::shared(kind.name),
        Subject::Task(title, _) => Flow::shared(title),
    }
}
