//! The writes that bring a subject's children to the desired state.

use std::sync::Arc;

use tailkeeper_engine::{Child, Object};

use super::effect::Step;
use super::other_writers;
use crate::base::{Problem, Subject, problem};
use crate::cache::{ObjectExt, View};

/// The writes that create `owner`'s children, or update them to the desired state.
pub fn apply(view: &View, owner: &Subject, children: impl IntoIterator<Item = Child>) -> Result<Vec<Step>, Problem> {
    let mut steps = Vec::new();
    for child in children {
        let live = live_child(view, owner, &child)?;
        if let Some(step) = other_writers::step(view, child, live) {
            steps.push(step);
        }
    }
    Ok(steps)
}

/// The object that has the child's name. It fails if that is not `owner`'s to write.
pub fn live_child<'a>(view: &View<'a>, owner: &Subject, child: &Child) -> Result<Option<&'a Arc<Object>>, Problem> {
    let Some(live) = view.object(child.kind, &view.name_of(child)) else { return Ok(None) };
    let conflict = match live.owner() {
        Some(actual) if actual == owner => return Ok(Some(live)),
        None if child.is_adoptable => return Ok(Some(live)),
        Some(actual) => format!("belongs to {actual}"),
        None => "was not made for it".to_owned(),
    };
    Err(problem!(
        NameTaken,
        "{owner} needs {live:?}, which exists and {conflict}; delete that object, or use another name"
    ))
}
