//! The loop that makes the cluster and the tailnet what the users' objects ask for.
//!
//! A subject's kind or task gives a [`Plan`], as a pure function of a [`View`], and the [`Executor`] carries it out.

mod executor;

pub use executor::Executor;

use std::sync::Arc;

use tailkeeper_engine::Subscriber;

use crate::model::observe::SpecVersion;
use crate::model::*;

fn tasks(kinds: &'static [&'static Descriptor]) -> impl Iterator<Item = &'static Task> {
    kinds.iter().flat_map(|descriptor| descriptor.tasks).chain(&crate::model::TASKS)
}

/// A queue of every subject, present and future.
fn subscribe(cache: &Cache) -> Arc<Subscriber<Subject>> {
    let kinds = cache.kinds;
    let standing = tasks(kinds).filter(|task| matches!(task.instances, Instances::One)).map(|task| task.on(""));
    cache.engine.subscribe("reconciler", standing.collect(), move |object| {
        let mut subjects = Vec::from_iter(object.is_parent().then(|| object.subject()));
        for task in tasks(kinds) {
            let Instances::Named(names) = task.instances else { continue };
            subjects.extend(names(object).into_iter().map(|name| task.on(name)));
        }
        subjects
    })
}

pub struct Planned {
    pub plan: Plan,
    /// The version of the parent's spec that the plan goes by.
    pub version: Option<SpecVersion>,
    /// Its `kind` in metrics.
    category: &'static str,
}

/// `None` when the subject is gone.
pub fn plan(view: &View, subject: &Subject) -> Option<Planned> {
    match subject {
        Subject::Parent(kind, name) => {
            let parent = view.object(*kind, name)?;
            let plan = (parent.descriptor()?.plan)(view, parent);
            Some(Planned { plan, version: Some(SpecVersion::of(parent)), category: kind.name })
        }
        Subject::Task(title, name) => {
            let task = tasks(view.kinds).find(|task| task.title == *title)?;
            Some(Planned { plan: (task.plan)(view, name)?, version: None, category: task.category })
        }
    }
}
