//! The writes that make a subject's children as wanted.

use std::sync::Arc;

use tailkeeper_engine::{Child, Object};

use super::effect::Step;
use super::other_writers;
use crate::base::{Problem, Subject, problem};
use crate::cache::{ObjectExt, View};

/// The writes that make `owner`'s children as wanted.
pub fn apply(view: &View, owner: &Subject, children: impl IntoIterator<Item = Child>) -> Result<Vec<Step>, Problem> {
    let mut steps = Vec::new();
    for child in children {
        let live = live_child(view, owner, &child)?;
        steps.extend(other_writers::step(view, child, live));
    }
    Ok(steps)
}

/// The object that has the child's name. It fails if that is not `owner`'s to write.
pub fn live_child<'a>(view: &View<'a>, owner: &Subject, child: &Child) -> Result<Option<&'a Arc<Object>>, Problem> {
    let Some(live) = view.object(child.kind, &view.name_of(child)) else { return Ok(None) };
    let holder = match live.owner() {
        Some(holder) if holder == owner => return Ok(Some(live)),
        None if child.is_adoptable => return Ok(Some(live)),
        Some(holder) => format!("belongs to {holder}"),
        None => "was not made for it".to_owned(),
    };
    Err(problem!(
        NameTaken,
        "{owner} needs {live:?}, which exists and {holder}; delete that object, or use another name"
    ))
}
