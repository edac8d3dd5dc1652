//! What a step has to work with: the cache, the writer, the tailnets' clients, and what is remembered between passes.

use std::sync::Arc;

use tailkeeper_engine::{Fact, Repeats, Subscriber, Writer};
use tailkeeper_tailscale::api::Client;

use super::error::StepError;
use super::pending_keys::PendingKeys;
use crate::base::Subject;
use crate::cache::Cache;
use crate::tailnet::{Access, Clients};

/// What all passes of one term of leadership share.
pub struct Context {
    pub cache: Arc<Cache>,
    pub writer: Arc<Writer>,
    pub subscriber: Arc<Subscriber<Subject>>,
    pub clients: Arc<Clients>,
    pub pending_keys: PendingKeys,
    pub recent_writes: RecentWrites,
}

/// Counts of equal writes in a row, which show that another controller keeps reverting them.
///
/// Each sort of write has its own count. A fight over a child can bring edits with it, which would reset a shared one.
#[derive(Default)]
pub struct RecentWrites {
    /// Creations and updates of children.
    pub(super) children: Repeats,
    /// Updates of children, which count as equal only if they also correct the same fields.
    pub(super) corrections: Repeats,
    /// Patches to any object's fields or annotations.
    pub(super) edits: Repeats,
}

/// One reconcile of one subject. Its steps run in it.
#[derive(Clone, derive_more::Deref)]
pub struct Pass {
    #[deref(forward)]
    pub context: Arc<Context>,
    pub subject: Subject,
}

impl Pass {
    /// The API client of a tailnet. It fails once we are no longer the leader.
    pub fn tailnet(&self, access: &Access) -> Result<Client, StepError> {
        self.writer.check_leadership()?;
        Ok(self.clients.get(access)?)
    }

    /// Records a fact, which is dropped when this pass's subject goes.
    pub fn set_fact<F: Fact>(&self, key: &F::Key, fact: F) {
        self.cache.engine.set_fact(&self.subject, key, Some(fact));
    }

    pub fn remove_fact<F: Fact>(&self, key: &F::Key) {
        self.cache.engine.set_fact::<F>(&self.subject, key, None);
    }
}
