//! Steps that reach outside Kubernetes, and what they have to work with.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tailkeeper_engine::{ApiError, Subscriber, WriteError, Writer};
use tailkeeper_engine::{Fact, Kind, Name};
use tailkeeper_tailscale::api::{self, Client};

use super::other_writers;
use super::pending_keys::PendingKeys;
use crate::base::{Cause, Problem, Subject, TailnetName};
use crate::cache::Cache;
use crate::tailnet::{Access, Clients};

pub type Plan = tailkeeper_engine::Plan<Effect, Problem>;
pub type Step = tailkeeper_engine::Step<Effect>;

#[derive(Clone, Copy, PartialEq)]
pub enum Impact {
    Write,
    /// It only looks, and records what it sees as a fact. `plan` runs these from a person's machine.
    Read,
    /// `plan` neither runs nor lists it: a look that only the running operator can take, or upkeep that follows one.
    ReadInClusterOnly,
}

#[derive(derive_more::Display)]
#[display("{description}")]
pub struct Effect {
    /// What it does. It never shows a secret.
    description: String,
    pub impact: Impact,
    /// The tailnet that it calls. Passes that wait on one tailnet hold up no others.
    pub tailnet: Option<TailnetName>,
    run: Box<dyn FnOnce(Pass) -> BoxFuture<'static, Result<(), StepError>> + Send>,
}

/// The future of an effect.
pub trait Run: Future<Output = Result<(), StepError>> + Send + 'static {}

impl<F: Future<Output = Result<(), StepError>> + Send + 'static> Run for F {}

pub fn effect<F: Run>(impact: Impact, what: impl ToString, run: impl FnOnce(Pass) -> F + Send + 'static) -> Step {
    let (description, run) = (what.to_string(), Box::new(|pass| Box::pin(run(pass)) as _));
    Step::Effect(Effect { description, impact, tailnet: None, run })
}

/// An [`effect`] that calls this tailnet.
pub fn tailnet_effect<F: Run, R>(access: &Access, impact: Impact, description: String, run: R) -> Step
where
    R: FnOnce(Pass, Access) -> F + Send + 'static,
{
    let access = access.clone();
    let tailnet = Some(access.name.clone());
    Step::Effect(Effect { description, impact, tailnet, run: Box::new(|pass| Box::pin(run(pass, access))) })
}

/// What all passes of one term of leadership share.
pub struct Context {
    pub cache: Arc<Cache>,
    pub writer: Arc<Writer>,
    pub subscriber: Arc<Subscriber<Subject>>,
    pub clients: Arc<Clients>,
    pub pending_keys: PendingKeys,
    pub recent_writes: other_writers::RecentWrites,
}

/// The pass that an effect runs in.
#[derive(Clone, derive_more::Deref)]
pub struct Pass {
    #[deref(forward)]
    pub context: Arc<Context>,
    pub subject: Subject,
}

impl Pass {
    pub async fn take(&self, step: Step) -> Result<(), StepError> {
        match step {
            Step::Effect(effect) => (effect.run)(self.clone()).await,
            step => other_writers::take(self, step).await,
        }
    }

    /// A sequence stops at its first failure. Only a stale plan stops the others too.
    pub async fn take_all(&self, sequences: Vec<Vec<Step>>) -> Result<(), StepError> {
        let mut first_failure = None;
        for sequence in sequences {
            for step in sequence {
                tracing::debug!(subject = %self.subject, "{step}");
                match self.take(step).await {
                    Ok(()) => continue,
                    Err(StepError::Stale) => return Err(first_failure.unwrap_or(StepError::Stale)),
                    Err(failure) => first_failure.get_or_insert(failure),
                };
                break;
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// The API client of a tailnet, for as long as we lead.
    pub fn tailnet(&self, access: &Access) -> Result<Client, StepError> {
        self.writer.check_leadership()?;
        Ok(self.clients.get(access)?)
    }

    /// Records a fact, which goes when this pass's subject does.
    pub fn set_fact<F: Fact>(&self, key: &F::Key, fact: F) {
        self.cache.engine.set_fact(&self.subject, key, Some(fact));
    }

    pub fn remove_fact<F: Fact>(&self, key: &F::Key) {
        self.cache.engine.set_fact::<F>(&self.subject, key, None);
    }
}

/// Why a step did not happen.
#[derive(Debug)]
pub enum StepError {
    /// The plan rested on old news. Planning again is all it takes, and nobody needs to hear of it.
    Stale,
    Failed {
        problem: Problem,
        /// Whether it may pass by itself, so that it is not worth reporting at once.
        is_transient: bool,
        retry_after: Option<Duration>,
    },
}

impl StepError {
    pub fn of_call(verb: &str, kind: Kind, name: &Name, error: ApiError) -> Self {
        WriteError::new(verb, kind, name, error).into()
    }
}

impl From<Problem> for StepError {
    fn from(problem: Problem) -> Self {
        Self::Failed { problem, is_transient: false, retry_after: None }
    }
}

impl From<api::Error> for StepError {
    fn from(error: api::Error) -> Self {
        Self::Failed { is_transient: error.is_transient(), retry_after: error.retry_after(), problem: error.into() }
    }
}

impl From<WriteError> for StepError {
    fn from(error: WriteError) -> Self {
        let WriteError::Failed(_, refusal) = &error else { return Self::Stale };
        let mut problem = Problem::new(Cause::WriteFailed, &error);
        problem.refused_fields = refusal.causes().iter().map(|cause| cause.field.clone()).collect();
        // Two plans can pick one node port; the loser sees the winner's Service a moment later.
        let is_port_taken = refusal.causes().iter().any(|cause| cause.message.contains("port is already allocated"));
        Self::Failed { problem, is_transient: refusal.is_transient() || is_port_taken, retry_after: None }
    }
}
