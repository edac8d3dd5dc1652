//! Runs the reconciler and the aggregator against the cache alone, and notes what they would write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::aggregator;
use crate::cache::{Cache, Object};
use crate::cluster::{Kind, Name};
use crate::problem::Problem;
use crate::reconciler::{self, Executor, Outcome, Step, changed_fields};
use crate::work::Subject;
use crate::writer::Setback;

/// A write can lead to further writes, but no chain of them is this long.
const ROUNDS: usize = 12;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Target {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub verb: &'static str,
}

#[derive(Default)]
pub struct Rehearsal {
    /// Each write, with the fields that it changes.
    pub writes: BTreeMap<Target, BTreeSet<String>>,
    /// What would change on a tailnet, or outside the cache.
    pub calls: BTreeSet<String>,
    pub blocked: BTreeMap<Subject, Problem>,
    /// The Warning Events: what each is about, and its message.
    pub warnings: BTreeSet<(String, String)>,
    /// Why something could not be looked up.
    pub unknown: BTreeSet<String>,
    looked_up: HashSet<(Subject, String)>,
    pretended: u64,
}

impl Rehearsal {
    pub async fn run(executor: &Executor) -> Self {
        let (mut rehearsal, cache) = (Self::default(), &executor.writer.cache);
        for _ in 0..ROUNDS {
            let before = (rehearsal.pretended, rehearsal.looked_up.len());
            for subject in cache.read(reconciler::subjects) {
                if !matches!(subject, Subject::StrayKeys(_)) {
                    rehearsal.pass(executor, subject).await;
                }
            }
            if before == (rehearsal.pretended, rehearsal.looked_up.len()) {
                break;
            }
        }
        cache.read(|view| {
            for parent in view.everything().filter(|object| object.as_parent().is_some()) {
                if let Some(patch) = aggregator::report(view, parent).patch(&parent.status(), jiff::Timestamp::now()) {
                    let fields = patch.as_object().into_iter().flatten().map(|(field, _)| format!("status.{field}"));
                    rehearsal.note("update", parent.kind, parent.name()).extend(fields);
                }
            }
        });
        rehearsal
    }

    async fn pass(&mut self, executor: &Executor, subject: Subject) {
        let cache = &executor.writer.cache;
        let (plan, edition) = cache.read(|view| (reconciler::plan(view, &subject), Outcome::edition(view, &subject)));
        for step in plan.steps() {
            match step {
                Step::Effect(effect) if effect.is_read_only() => {
                    if self.looked_up.insert((subject.clone(), effect.to_string()))
                        && effect.works_from_outside()
                        && let Err(Setback::Failed { problem, .. }) = effect.run(executor).await
                    {
                        self.unknown.insert(format!("cannot {effect}: {problem}"));
                    }
                }
                Step::Effect(effect) => drop(self.calls.insert(effect.to_string())),
                Step::Notify { about, notice } => {
                    self.warnings.insert((format!("{about:?}"), notice.message.clone()));
                }
                write => self.pretend(cache, write),
            }
        }
        match plan.problem.clone().filter(|problem| !problem.cause.is_routine()) {
            Some(problem) => self.blocked.insert(subject.clone(), problem),
            None => self.blocked.remove(&subject),
        };
        Outcome::record(cache, &subject, edition, plan.problem);
    }

    fn note(&mut self, verb: &'static str, kind: Kind, Name { namespace, name }: Name) -> &mut BTreeSet<String> {
        self.writes
            .entry(Target { kind: kind.name(), namespace: namespace.into(), name: name.into(), verb })
            .or_default()
    }

    fn pretend(&mut self, cache: &Cache, step: &Step) {
        match step {
            Step::Create { name, child } => {
                self.note("create", child.kind, name.clone());
                let mut object = child.manifest();
                object["metadata"]["namespace"] = json!(name.namespace);
                object["metadata"]["uid"] = json!(format!("{} {name}", child.kind));
                self.store(cache, child.kind, object).inspect(|made| made.note_satisfies(child.hash()));
            }
            Step::Update { live, patch, hash } => {
                drop(self.patch(cache, live, patch).inspect(|new| new.note_satisfies(*hash)))
            }
            Step::Edit { live, patch, .. } => drop(self.patch(cache, live, patch)),
            Step::Annotate { live, annotations } => {
                drop(self.patch(cache, live, &json!({ "metadata": { "annotations": annotations } })))
            }
            Step::Delete(live) => {
                self.note("delete", live.kind, live.name());
                self.pretended += 1;
                cache.bury(live);
            }
            Step::Confirm { .. } | Step::Notify { .. } | Step::Effect(_) => {}
        }
    }

    fn patch(&mut self, cache: &Cache, live: &Object, patch: &Value) -> Option<Arc<Object>> {
        let mut object = cache.read(|view| Some(view.object(live.kind, &live.name())?.json()))?;
        self.note("update", live.kind, live.name()).extend(changed_fields(patch, &object));
        json_patch::merge(&mut object, patch);
        self.store(cache, live.kind, object)
    }

    fn store(&mut self, cache: &Cache, kind: Kind, mut object: Value) -> Option<Arc<Object>> {
        self.pretended += 1;
        object["metadata"]["resourceVersion"] = json!((u64::MAX / 2 + self.pretended).to_string());
        cache.learn(kind, &object.to_string()).ok().flatten()
    }
}
