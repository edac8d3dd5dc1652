//! Tells whether an operator holds the Lease now. No two machines' clocks are compared.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tailkeeper_engine::{ApiError, clock, lease};
use tokio::time::Instant;

use super::connection::Connection;
use crate::base::Settings;

/// A leader renews the Lease every two seconds, so it would have missed two renewals by then.
const RENEWAL_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The age of a renewal that is on time, in the whole seconds that the API server gives.
const MAX_AGE_SECONDS: i64 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Leader {
    /// Its name in the Lease, which is its Pod's if it has one.
    Running(String),
    Nobody,
    /// Why the Lease cannot be read.
    Unknown(String),
}

/// Answers at once if the Lease has just been renewed, or if nobody holds it and no replica is ready to take it.
pub async fn find(connection: &Connection, settings: &Settings, has_ready_replicas: bool) -> Leader {
    let first = match read_lease(connection, settings).await {
        Ok(first) => first,
        Err(error) => return Leader::Unknown(error.to_string()),
    };
    match holder(&first) {
        None if !has_ready_replicas => Leader::Nobody,
        Some(holder) if is_just_written(&first) => Leader::Running(holder.into()),
        _ => wait_for_renewal(connection, settings, &first).await,
    }
}

/// Takes only a further renewal for proof, so an operator that has stopped a moment ago counts as stopped.
pub async fn find_by_renewal(connection: &Connection, settings: &Settings) -> Leader {
    match read_lease(connection, settings).await {
        Ok(first) if holder(&first).is_none() => Leader::Nobody,
        Ok(first) => wait_for_renewal(connection, settings, &first).await,
        Err(error) => Leader::Unknown(error.to_string()),
    }
}

async fn wait_for_renewal(connection: &Connection, settings: &Settings, first: &Lease) -> Leader {
    let deadline = Instant::now() + RENEWAL_WAIT;
    while Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current = match read_lease(connection, settings).await {
            Ok(current) => current,
            Err(error) => return Leader::Unknown(error.to_string()),
        };
        if current.spec != first.spec
            && let Some(holder) = holder(&current)
        {
            return Leader::Running(holder.into());
        }
    }
    Leader::Nobody
}

/// A Lease that does not exist reads as one that nobody holds.
async fn read_lease(connection: &Connection, settings: &Settings) -> Result<Lease, ApiError> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}", settings.namespace, lease::NAME);
    Ok(connection.get(&path).await?.unwrap_or_default())
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// The API server stamps each write in `managedFields`.
fn is_just_written(lease: &Lease) -> bool {
    let entries = lease.metadata.managed_fields.iter().flatten();
    let Some(written) = entries.filter_map(|entry| entry.time.as_ref()).map(|time| time.0).max() else { return false };
    (0..=MAX_AGE_SECONDS).contains(&clock::now().duration_since(written).as_secs())
}
