//! Runs the reconciler and the aggregator against a cluster in memory, and notes what they would write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::changed_fields;
use tailkeeper_engine::{Kind, Name, Object};

use crate::apply::{Context, Impact, Pass, Step, StepError};
use crate::base::{Problem, Subject, TailnetName};
use crate::cache::{Body, LastPass};
use crate::reconciler::{self, Planned};
use crate::replica::stray;
use crate::tailnet::credentials::CredentialCheck;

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
    written: u64,
}

impl Rehearsal {
    /// The writer of `context` must be on a cluster [in memory](tailkeeper_engine::Cluster::in_memory).
    pub async fn run(context: &Arc<Context>) -> Self {
        let mut rehearsal = Self::default();
        for _ in 0..ROUNDS {
            let before = (rehearsal.written, rehearsal.looked_up.len());
            for subject in context.subscriber.subjects().into_iter().filter(|subject| !stray::is_sweep(subject)) {
                rehearsal.pass(Pass { context: context.clone(), subject }).await;
            }
            if before == (rehearsal.written, rehearsal.looked_up.len()) {
                break;
            }
        }
        context.cache.read(|view| {
            for parent in view.parents() {
                let report = crate::kinds::ALL.report(view, parent);
                if let Some(annotations) = report.annotation_patch(parent) {
                    let fields = changed_fields(&json!({ "metadata": { "annotations": annotations } }), &parent.json());
                    rehearsal.note("update", parent.kind, parent.name()).extend(fields);
                }
                if let Some(patch) = report.patch(&parent.status(), jiff::Timestamp::now()) {
                    let fields = patch.as_object().into_iter().flatten().map(|(field, _)| format!("status.{field}"));
                    rehearsal.note("update", parent.kind, parent.name()).extend(fields);
                }
            }
        });
        rehearsal
    }

    async fn pass(&mut self, pass: Pass) {
        let subject = &pass.subject;
        let Some(Planned { plan, version, .. }) =
            pass.cache.read(|view| reconciler::plan(view, crate::kinds::ALL, subject))
        else {
            return;
        };
        for step in plan.sequences.into_iter().flatten() {
            let description = step.to_string();
            if let Step::Delete(live) = &step {
                // Other controllers' finalizers would come off in time.
                pass.cache.engine.tombstone(live);
            }
            if self.note_step(subject, &step)
                && let Err(StepError::Failed { problem, .. }) = pass.take(step).await
            {
                self.unknown.insert(format!("cannot {description}: {problem}"));
            }
        }
        // The refusal may be of whoever runs this, and not of the operator. The Tailnet's status stands.
        if let Subject::Parent(kind, name) = subject
            && *kind == Tailnet::KIND
            && let name = TailnetName::new(&name.name)
            && let Some(problem) = pass.cache.read(|view| view.fact::<CredentialCheck>(&name)?.refusal.clone())
        {
            self.unknown.insert(format!("cannot check the credentials of {name}: {problem}"));
            pass.remove_fact::<CredentialCheck>(&name);
        }
        match plan.problem.clone().filter(|problem| !problem.cause.is_routine()) {
            Some(problem) => self.blocked.insert(subject.clone(), problem),
            None => self.blocked.remove(subject),
        };
        LastPass::record(&pass.cache, subject, version, plan.problem);
    }

    /// Returns whether the step can be taken without changing anything for real.
    fn note_step(&mut self, subject: &Subject, step: &Step) -> bool {
        let mut update = |live: &Object, patch| {
            self.note("update", live.kind, live.name()).extend(changed_fields(patch, &live.json()))
        };
        match step {
            Step::Update(live, patch, _) | Step::Edit(live, _, patch) => update(live, patch),
            Step::Annotate(live, annotations) => update(live, &json!({ "metadata": { "annotations": annotations } })),
            Step::Create(name, child) => _ = self.note("create", child.kind, name.clone()),
            Step::Delete(live) => _ = self.note("delete", live.kind, live.name()),
            Step::Effect(effect) if effect.impact != Impact::Write => {
                return self.looked_up.insert((subject.clone(), effect.to_string())) && effect.impact == Impact::Read;
            }
            Step::Effect(effect) => _ = self.calls.insert(effect.to_string()),
            Step::Warn(about, event) => _ = self.warnings.insert((format!("{about:?}"), event.message.clone())),
            Step::Confirm(_) => {}
        }
        !matches!(step, Step::Effect(_) | Step::Warn(..) | Step::Confirm(..))
    }

    fn note(&mut self, verb: &'static str, kind: Kind, Name { namespace, name }: Name) -> &mut BTreeSet<String> {
        self.written += 1;
        let target = Target { kind: kind.0.name, namespace: namespace.into(), name: name.into(), verb };
        self.writes.entry(target).or_default()
    }
}

#[cfg(test)]
mod tests {
    use tailkeeper_api::{Connector, PeerRelay};

    use super::*;
    use crate::tests::cluster::TestCluster;

    fn rehearse(cluster: &TestCluster) -> Rehearsal {
        cluster.runtime.block_on(Rehearsal::run(&cluster.executor.context))
    }

    #[test]
    fn a_token_that_only_the_operator_may_get_blocks_nothing() {
        let cluster = TestCluster::new();
        cluster.write_files("login", &[("client_id", "id"), ("audience", "tailscale")]);
        let spec = json!({ "loginUrl": cluster.tailnet.url(), "credentials": { "secretName": "login" } });
        cluster.apply(Tailnet::KIND, "second", json!({ "spec": spec }));
        cluster.apply(Connector::KIND, "exit", json!({ "spec": { "exitNode": true, "tailnet": "second" } }));
        let rehearsal = rehearse(&cluster);
        assert!(rehearsal.blocked.is_empty(), "{:?}", rehearsal.blocked);
        assert!(rehearsal.unknown.first().unwrap().starts_with("cannot check the credentials of Tailnet"));
    }

    #[test]
    fn a_child_with_another_controllers_finalizer_counts_as_gone() {
        let cluster = TestCluster::new();
        cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": {} }));
        cluster.drain();
        let finalizers = json!({ "metadata": { "finalizers": ["service.kubernetes.io/load-balancer-cleanup"] } });
        cluster.apply(Kind::SERVICE, &cluster.names(Kind::SERVICE)[0], finalizers);
        cluster.delete(PeerRelay::KIND, "relay");
        rehearse(&cluster);
        assert_eq!(cluster.names(Kind::SERVICE), [""; 0]);
    }
}
