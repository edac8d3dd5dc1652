//! Limits how many passes write at once, so that a tailnet that hangs holds up only the passes that call it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tailkeeper_engine::{FairPermit, FairSemaphore, Flow};

use crate::apply::{Plan, Step};
use crate::base::TailnetName;

/// How many passes may be under way at once for each [`Backend`].
pub const PERMITS_PER_BACKEND: usize = 16;

/// The slowest thing that a pass talks to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Backend {
    ApiServer,
    Tailnet(TailnetName),
}

impl Backend {
    pub fn of_step(step: &Step) -> Self {
        if let Step::Effect(effect) = step
            && let Some(tailnet) = &effect.tailnet
        {
            return Self::Tailnet(tailnet.clone());
        }
        Self::ApiServer
    }

    /// The first tailnet that the plan calls, if it calls any.
    pub fn of_plan(plan: &Plan) -> Self {
        let mut backends = plan.steps().map(Self::of_step);
        backends.find(|backend| *backend != Self::ApiServer).unwrap_or(Self::ApiServer)
    }
}

/// The right to take a plan's steps.
pub struct Permit {
    backend: Backend,
    _held: FairPermit,
}

impl Permit {
    /// Every plan may talk to the API server, but a tailnet needs a permit of its own.
    pub fn allows(&self, backend: &Backend) -> bool {
        *backend == Backend::ApiServer || *backend == self.backend
    }
}

#[derive(Default)]
pub struct Permits(Mutex<HashMap<Backend, Arc<FairSemaphore>>>);

impl Permits {
    /// A permit, if one is free now.
    pub fn try_acquire(&self, backend: &Backend) -> Option<Permit> {
        let held = self.semaphore(backend).try_acquire()?;
        Some(Permit { backend: backend.clone(), _held: held })
    }

    /// Waits for a permit, which the waiting flows get round-robin.
    pub async fn acquire(&self, backend: &Backend, flow: &Flow) -> Permit {
        let held = self.semaphore(backend).acquire(flow).await;
        Permit { backend: backend.clone(), _held: held }
    }

    fn semaphore(&self, backend: &Backend) -> Arc<FairSemaphore> {
        let mut semaphores = self.0.lock();
        // Tailnets come and go, so a semaphore is dropped when no pass holds or awaits it.
        semaphores.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        semaphores.entry(backend.clone()).or_insert_with(|| FairSemaphore::new(PERMITS_PER_BACKEND)).clone()
    }
}
