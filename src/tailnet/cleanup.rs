//! Whether a deletion can reach its tailnet, should wait for credentials, or must leave things behind.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Name, Object, clock};

use super::access::Access;
use crate::base::{Problem, TailnetName};
use crate::cache::{Body, View};

/// How long a deletion waits for a Tailnet's missing credentials.
const GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(1);

/// How to go about taking something off a tailnet.
pub enum Cleanup {
    Proceed(Access),
    /// The credentials are missing, and worth waiting for. Requeue within [`Self::RECHECK`].
    Wait(Problem),
    /// The credentials are missing, and no longer waited for. It stays on the tailnet.
    Abandon(Problem),
}

impl Cleanup {
    /// How soon a cleanup that waits is tried again.
    pub const RECHECK: Duration = Duration::from_secs(60);

    /// Decides on a cleanup on this tailnet. `waiting` are the objects whose deletion it holds up.
    pub fn on<'a>(view: &View, tailnet: &TailnetName, waiting: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        // A parent that went without its finalizer has no deletion timestamp, so the Tailnet's own counts too.
        let resource = tailnet.resource().and_then(|name| view.object(Tailnet::KIND, &Name::global(name)));
        let is_overdue = waiting.into_iter().any(is_past_grace_period) || resource.is_some_and(is_past_grace_period);

        let problem = match Access::unchecked(view, tailnet) {
            Ok(access) => return Self::Proceed(access),
            Err(problem) => problem,
        };
        let may_get_credentials = view.has_tailnet(tailnet) || view.is_missing(Tailnet::KIND);
        if may_get_credentials && !is_overdue { Self::Wait(problem) } else { Self::Abandon(problem) }
    }
}

fn is_past_grace_period(object: &Arc<Object>) -> bool {
    object.meta.deletion_timestamp.is_some_and(|since| clock::now().duration_since(since) >= GRACE_PERIOD)
}
