//! Tells whether an operator holds the Lease now. The times in the Lease are another machine's, so they are not read.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Pod;
use tailkeeper_engine::{ApiError, lease};
use tokio::time::Instant;

use super::connection::Connection;
use super::settings::is_object_name;
use crate::base::Settings;

/// A leader renews the Lease every two seconds, so it would have missed two renewals by then.
const RENEWAL_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub enum Leader {
    /// Its name in the Lease, which is its Pod's if it has one.
    Running(String),
    Nobody,
    /// Why the Lease cannot be read.
    Unknown(String),
}

/// Answers at once if the holder's Pod is ready, or if nobody holds the Lease and no replica is ready to take it.
pub async fn find(connection: &Connection, settings: &Settings, has_ready_replicas: bool) -> Leader {
    let first = match read_lease(connection, settings).await {
        Ok(first) => first,
        Err(error) => return Leader::Unknown(error.to_string()),
    };
    match holder(&first) {
        None if !has_ready_replicas => Leader::Nobody,
        Some(pod) if is_ready(connection, &settings.own_namespace, pod).await => Leader::Running(pod.into()),
        _ => wait_for_renewal(connection, settings, &first).await,
    }
}

/// Takes only a renewal for proof, as a Pod stays ready for a moment after its Deployment and its rights have gone.
pub async fn find_by_renewal(connection: &Connection, settings: &Settings) -> Leader {
    match read_lease(connection, settings).await {
        Ok(first) if holder(&first).is_none() => Leader::Nobody,
        Ok(first) => wait_for_renewal(connection, settings, &first).await,
        Err(error) => Leader::Unknown(error.to_string()),
    }
}

async fn wait_for_renewal(connection: &Connection, settings: &Settings, first: &LeaseSpec) -> Leader {
    let deadline = Instant::now() + RENEWAL_WAIT;
    while Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current = match read_lease(connection, settings).await {
            Ok(current) => current,
            Err(error) => return Leader::Unknown(error.to_string()),
        };
        if current != *first
            && let Some(holder) = holder(&current)
        {
            return Leader::Running(holder.into());
        }
    }
    Leader::Nobody
}

/// A Lease that does not exist reads as one that nobody holds.
async fn read_lease(connection: &Connection, settings: &Settings) -> Result<LeaseSpec, ApiError> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}", settings.namespace, lease::NAME);
    let lease: Option<Lease> = connection.get(&path).await?;
    Ok(lease.and_then(|lease| lease.spec).unwrap_or_default())
}

fn holder(lease: &LeaseSpec) -> Option<&str> {
    lease.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

async fn is_ready(connection: &Connection, namespace: &str, pod: &str) -> bool {
    if !is_object_name(pod) {
        return false;
    }
    let Ok(Some(pod)) = connection.get::<Pod>(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).await else {
        return false;
    };
    let conditions = pod.status.and_then(|status| status.conditions).unwrap_or_default();
    pod.metadata.deletion_timestamp.is_none()
        && conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
