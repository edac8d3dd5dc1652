//! Lets a command use the reconciler's machinery outside the running operator.

use std::sync::Arc;

use tailkeeper_engine::{Cluster, Writer};
use tailkeeper_tailscale::api::Client;

use crate::apply::Context;
use crate::cache::Cache;
use crate::kinds;
use crate::reconciler::Executor;
use crate::tailnet::Clients;

/// A writer that may always write, whoever holds the Lease.
pub fn writer_without_lease(cluster: Cluster, cache: &Cache) -> Arc<Writer> {
    Writer::new(cluster, cache.engine.clone(), || true)
}

/// What the reconciler's steps need to run. No queue is started, and no metrics are served.
pub fn reconciler_context(
    cluster: &Cluster,
    cache: &Arc<Cache>,
    writer: &Arc<Writer>,
    own_tailnet: Option<Client>,
) -> Arc<Context> {
    let clients = Clients::new(own_tailnet, cluster.clone(), cache, Arc::new(|_, _| {}));
    let executor = Executor::new(cache, kinds::ALL, writer, clients, Arc::default());
    executor.context.clone()
}
