//! Runs the reconciler and the aggregator against a cluster in memory, and records what they would write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Kind, Name, Object, changed_fields};

use crate::apply::{Context, Impact, Pass, Step, StepError};
use crate::base::{Problem, Subject, TailnetName};
use crate::cache::{Body, LastPass, View};
use crate::kinds;
use crate::reconciler::{self, Planned};
use crate::records::turn::Turn;
use crate::replica::stray;
use crate::tailnet::credentials::CredentialCheck;
use crate::wave;

/// A write can lead to further writes, but no chain of them is this long.
const MAX_ROUNDS: usize = 12;

/// A verb, and the object that it is applied to.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WriteRequest {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub verb: &'static str,
}

/// An Event of type Warning.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub object: String,
    pub message: String,
}

/// What the operator would do to a cluster.
#[derive(Default)]
pub struct DryRun {
    /// Each write, with the fields that it changes.
    pub writes: BTreeMap<WriteRequest, BTreeSet<String>>,
    /// What would change on a tailnet, or outside the cache.
    pub calls: BTreeSet<String>,
    /// The problem that each subject's last pass ended with, unless it is routine.
    pub blocked: BTreeMap<Subject, Problem>,
    pub warnings: BTreeSet<Warning>,
    /// What the dry run itself could not do or look up, and why.
    pub failures: BTreeSet<String>,
    /// The StatefulSets that would get their new Pod template one at a time.
    pub in_turn: BTreeSet<String>,
    /// The read-only effects seen so far, by subject and description. None is run twice.
    lookups: HashSet<(Subject, String)>,
    /// Unlike `writes`, this also counts repeated writes to one object.
    write_count: u64,
}

/// What a dry run does with a step, once it has recorded it.
#[derive(PartialEq)]
enum Handling {
    /// The step only reads, or only writes to the cluster in memory.
    Execute,
    Skip,
}

impl DryRun {
    /// Reconciles everything until nothing changes any more.
    ///
    /// The writer of `context` must be on a cluster [in memory](tailkeeper_engine::Cluster::in_memory).
    pub async fn run(context: &Arc<Context>) -> Self {
        let mut dry_run = Self::default();
        dry_run.settle(context).await;
        dry_run.give_all_their_turn(context).await;
        context.cache.read(|view| dry_run.record_status_updates(view));
        dry_run
    }

    async fn settle(&mut self, context: &Arc<Context>) {
        for _ in 0..MAX_ROUNDS {
            let writes_before = self.write_count;
            let lookups_before = self.lookups.len();
            for subject in context.subscriber.subjects() {
                if !stray::is_sweep(&subject) && subject != wave::TASK.on("") {
                    self.reconcile(Pass { context: context.clone(), subject }).await;
                }
            }
            let has_settled = self.write_count == writes_before && self.lookups.len() == lookups_before;
            if has_settled {
                break;
            }
        }
    }

    /// No Pod starts in a dry run, so the line would never move. This shows what happens if every workload works.
    async fn give_all_their_turn(&mut self, context: &Arc<Context>) {
        let waiting = context.cache.read(|view| wave::waiting(view).to_vec());
        if waiting.is_empty() {
            return;
        }
        let pass = Pass { context: context.clone(), subject: wave::TASK.on("") };
        for workload in waiting {
            self.in_turn.insert(workload.meta.name.to_string());
            self.simulate(&pass, Step::edit(&workload, Turn::patch(Some(Turn::Now)))).await;
        }
        self.settle(context).await;
    }

    async fn reconcile(&mut self, pass: Pass) {
        let subject = &pass.subject;
        let planned = pass.cache.read(|view| reconciler::plan(view, kinds::ALL, subject));
        let Some(Planned { plan, version, .. }) = planned else { return };

        for step in plan.sequences.into_iter().flatten() {
            self.simulate(&pass, step).await;
        }
        self.discard_credential_refusal(&pass);

        if let Some(problem) = &plan.problem
            && !problem.cause.is_routine()
        {
            self.blocked.insert(subject.clone(), problem.clone());
        } else {
            self.blocked.remove(subject);
        }
        LastPass::record(&pass.cache, subject, version, plan.problem);
    }

    /// Records a step, and executes it if that changes nothing for real.
    async fn simulate(&mut self, pass: &Pass, step: Step) {
        if let Step::Delete(live) = &step {
            // It counts as gone at once, since other controllers' finalizers would come off in time.
            pass.cache.engine.tombstone(live);
        }
        if self.record_step(&pass.subject, &step) == Handling::Skip {
            return;
        }
        let description = step.to_string();
        if let Err(StepError::Failed { problem, .. }) = pass.take(step).await {
            self.failures.insert(format!("cannot {description}: {problem}"));
        }
    }

    /// A Tailnet's login may be refused to whoever runs `plan`, and still work for the operator. So a refusal is only
    /// noted, and the Tailnet's stored status stands.
    fn discard_credential_refusal(&mut self, pass: &Pass) {
        let Subject::Parent(kind, name) = &pass.subject else { return };
        if *kind != Tailnet::KIND {
            return;
        }
        let tailnet = TailnetName::new(&name.name);
        let refusal = pass.cache.read(|view| view.fact::<CredentialCheck>(&tailnet)?.refusal.clone());
        if let Some(problem) = refusal {
            self.failures.insert(format!("cannot check the credentials of {tailnet}: {problem}"));
            pass.remove_fact::<CredentialCheck>(&tailnet);
        }
    }

    fn record_step(&mut self, subject: &Subject, step: &Step) -> Handling {
        match step {
            Step::Create(name, child) => {
                self.record_write("create", child.kind, name.clone(), Vec::new());
                Handling::Execute
            }
            Step::Update(live, patch, _) | Step::Edit(live, _, patch) => {
                self.record_patch(live, patch);
                Handling::Execute
            }
            Step::Annotate(live, annotations) => {
                self.record_patch(live, &json!({ "metadata": { "annotations": annotations } }));
                Handling::Execute
            }
            Step::Delete(live) => {
                self.record_write("delete", live.kind, live.name(), Vec::new());
                Handling::Execute
            }
            Step::Effect(effect) => self.record_effect(subject, effect.impact, effect.to_string()),
            Step::Warn(object, event) => {
                self.warnings.insert(Warning { object: format!("{object:?}"), message: event.message.clone() });
                Handling::Skip
            }
            Step::Confirm(_) => Handling::Skip,
        }
    }

    fn record_effect(&mut self, subject: &Subject, impact: Impact, description: String) -> Handling {
        if impact == Impact::Write {
            self.calls.insert(description);
            return Handling::Skip;
        }
        let is_new = self.lookups.insert((subject.clone(), description));
        if is_new && impact == Impact::Read { Handling::Execute } else { Handling::Skip }
    }

    /// Records what the aggregator would write: each parent's health annotations and status.
    fn record_status_updates(&mut self, view: &View) {
        for parent in view.parents() {
            let report = kinds::ALL.report(view, parent);
            if let Some(annotations) = report.annotation_patch(parent) {
                self.record_patch(parent, &json!({ "metadata": { "annotations": annotations } }));
            }
            if let Some(patch) = report.patch(&parent.status(), tailkeeper_engine::clock::now()) {
                self.record_write("update", parent.kind, parent.name(), status_fields(&patch));
            }
        }
    }

    fn record_patch(&mut self, live: &Object, patch: &Value) {
        self.record_write("update", live.kind, live.name(), changed_fields(patch, &live.json()));
    }

    fn record_write(&mut self, verb: &'static str, kind: Kind, name: Name, fields: Vec<String>) {
        self.write_count += 1;
        let request = WriteRequest { kind: kind.name, namespace: name.namespace.into(), name: name.name.into(), verb };
        self.writes.entry(request).or_default().extend(fields);
    }
}

/// The paths of the top-level fields in a patch of the status.
fn status_fields(patch: &Value) -> Vec<String> {
    let Some(fields) = patch.as_object() else { return Vec::new() };
    fields.keys().map(|field| format!("status.{field}")).collect()
}

#[cfg(test)]
mod tests {
    use tailkeeper_api::{Connector, PeerRelay};

    use super::*;
    use crate::base::Settings;
    use crate::tests::cluster::TestCluster;

    fn dry_run(cluster: &TestCluster) -> DryRun {
        cluster.runtime.block_on(DryRun::run(&cluster.executor.context))
    }

    #[test]
    fn a_token_that_only_the_operator_may_get_blocks_nothing() {
        let cluster = TestCluster::new();
        cluster.write_files("login", &[("client_id", "id"), ("audience", "tailscale")]);
        let spec = json!({ "loginUrl": cluster.tailnet.url(), "credentials": { "secretName": "login" } });
        cluster.apply(Tailnet::KIND, "second", json!({ "spec": spec }));
        cluster.apply(Connector::KIND, "exit", json!({ "spec": { "exitNode": true, "tailnet": "second" } }));
        let outcome = dry_run(&cluster);
        assert!(outcome.blocked.is_empty(), "{:?}", outcome.blocked);
        assert!(outcome.failures.first().unwrap().starts_with("cannot check the credentials of Tailnet"));
    }

    #[test]
    fn every_workload_of_a_change_to_many_is_listed_as_going_in_turn() {
        let cluster = TestCluster::new();
        for index in 0..=MAX_ROUNDS {
            cluster.apply(Connector::KIND, &format!("exit{index}"), json!({ "spec": { "exitNode": true } }));
        }
        cluster.settle();
        let changed = cluster.reopen(Settings { priority_class: Some("high".into()), ..Settings::default() });
        let outcome = dry_run(&changed);
        let restarts = outcome.writes.values().flatten().filter(|field| field.starts_with("spec.template."));
        assert_eq!((restarts.count(), outcome.in_turn.len()), (MAX_ROUNDS + 1, MAX_ROUNDS + 1));
    }

    #[test]
    fn a_child_with_another_controllers_finalizer_counts_as_gone() {
        let cluster = TestCluster::new();
        cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": {} }));
        cluster.drain();
        let finalizers = json!({ "metadata": { "finalizers": ["service.kubernetes.io/load-balancer-cleanup"] } });
        cluster.apply(Kind::SERVICE, &cluster.names(Kind::SERVICE)[0], finalizers);
        cluster.delete(PeerRelay::KIND, "relay");
        dry_run(&cluster);
        assert_eq!(cluster.names(Kind::SERVICE), [""; 0]);
    }
}
