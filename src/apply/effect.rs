//! Effects: the steps of a plan that reach outside Kubernetes.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::error::StepError;
use super::pass::Pass;
use crate::base::{Problem, TailnetName};
use crate::tailnet::Access;

pub type Plan = tailkeeper_engine::Plan<Effect, Problem>;
pub type Step = tailkeeper_engine::Step<Effect>;

/// Whether an effect changes anything. That decides what the `plan` command does with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Impact {
    /// It changes something.
    Write,
    /// It only reads, and records what it sees as a fact. `plan` runs these from a person's machine.
    Read,
    /// `plan` neither runs nor lists it: a read that only the running operator can make, or upkeep that follows one.
    ReadInClusterOnly,
}

/// A step outside Kubernetes, such as a call to a tailnet's API.
#[derive(derive_more::Display)]
#[display("{description}")]
pub struct Effect {
    /// What it does. It never shows a secret.
    description: String,
    pub impact: Impact,
    /// The tailnet that it calls. Passes that wait on one tailnet hold up no others.
    pub tailnet: Option<TailnetName>,
    pub(super) run: Box<dyn FnOnce(Pass) -> BoxFuture<'static, Result<(), StepError>> + Send>,
}

/// The future that an effect's closure returns.
pub trait EffectFuture: Future<Output = Result<(), StepError>> + Send + 'static {}

impl<F: Future<Output = Result<(), StepError>> + Send + 'static> EffectFuture for F {}

/// A step that calls `run` when it is taken.
pub fn effect<F: EffectFuture>(
    impact: Impact,
    description: impl ToString,
    run: impl FnOnce(Pass) -> F + Send + 'static,
) -> Step {
    Step::Effect(Effect {
        description: description.to_string(),
        impact,
        tailnet: None,
        run: Box::new(|pass| run(pass).boxed()),
    })
}

/// An [`effect`] that calls this tailnet.
pub fn tailnet_effect<F: EffectFuture, R>(access: &Access, impact: Impact, description: String, run: R) -> Step
where
    R: FnOnce(Pass, Access) -> F + Send + 'static,
{
    let access = access.clone();
    Step::Effect(Effect {
        description,
        impact,
        tailnet: Some(access.name.clone()),
        run: Box::new(|pass| run(pass, access).boxed()),
    })
}
