//! Publishes warning Events, each only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::backoff::Backoff;
use crate::cache::Object;
use crate::cluster::{ApiError, Cluster};
use crate::kind::escaped;
use crate::plan::WarningEvent;
use crate::{clock, sha256_hex};

/// How long an API server keeps an Event by default. A fault that comes back later gets a new one.
const EVENT_LIFETIME: Duration = Duration::from_secs(3600);
/// With the backoff, that is about five minutes.
const RETRIES: u32 = 14;
/// How often the Events that have expired are forgotten.
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct EventRecorder {
    published: Arc<Mutex<Published>>,
}

#[derive(Default)]
struct Published {
    /// When each recent Event was published.
    by_name: HashMap<String, Instant>,
    last_pruned: Option<Instant>,
}

impl EventRecorder {
    pub async fn publish(&self, cluster: &Cluster, about: &Object, warning: &WarningEvent) {
        let name = event_name(about, warning);
        if !self.insert_if_new(&name) {
            return;
        }

        // Kubernetes keeps Events about cluster-scoped objects in `default`.
        let namespace = if about.meta.namespace.is_empty() { "default" } else { &about.meta.namespace };
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", escaped(namespace));
        let event = manifest(cluster, &name, about, warning);
        let Err(first_error) = create(cluster, &path, &event).await else { return };

        // Retried in the background: no later pass may ask for it again, and none should wait for it.
        let cluster = cluster.clone();
        let published = self.published.clone();
        tokio::spawn(async move {
            if let Err(error) = retry(&cluster, &path, &event, first_error).await {
                published.lock().by_name.remove(&name);
                tracing::debug!(%error, "cannot publish an Event");
            }
        });
    }

    /// Records an Event as published, and returns false if it already was.
    fn insert_if_new(&self, name: &str) -> bool {
        let mut published = self.published.lock();
        if published.last_pruned.is_none_or(|at| at.elapsed() >= PRUNE_INTERVAL) {
            published.by_name.retain(|_, since| since.elapsed() < EVENT_LIFETIME);
            published.last_pruned = Some(Instant::now());
        }
        if published.by_name.get(name).is_some_and(|since| since.elapsed() < EVENT_LIFETIME) {
            return false;
        }
        published.by_name.insert(name.to_owned(), Instant::now());
        true
    }
}

/// The name leaves out the object's generation, so that an edit does not repeat the faults that it leaves as they are.
fn event_name(Object { meta, .. }: &Object, warning: &WarningEvent) -> String {
    let digest = sha256_hex(format!("{} {} {}", meta.uid, warning.reason, warning.message));
    let prefix = truncated(&meta.name, 200).trim_end_matches(['.', '-']);
    format!("{prefix}.{}", truncated(&digest, 16))
}

fn manifest(cluster: &Cluster, name: &str, Object { kind, meta, .. }: &Object, warning: &WarningEvent) -> Value {
    json!({
        "metadata": { "name": name },
        "eventTime": format!("{:.6}", clock::now()),
        "reportingController": "tailkeeper.dev/operator",
        "reportingInstance": "tailkeeper",
        "action": "Reconcile",
        "type": "Warning",
        "reason": warning.reason,
        "note": truncated(&warning.message, 1000),
        "regarding": {
            "apiVersion": cluster.version(*kind), "kind": kind.name,
            "namespace": meta.namespace, "name": meta.name, "uid": meta.uid,
        },
    })
}

fn truncated(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Creates an Event. It is no error if the Event exists already.
async fn create(cluster: &Cluster, path: &str, event: &Value) -> Result<(), ApiError> {
    match cluster.call(Method::POST, path, Some(event)).await {
        Err(error) if !error.is_conflict() => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}

async fn retry(cluster: &Cluster, path: &str, event: &Value, mut last_error: ApiError) -> Result<(), ApiError> {
    for earlier_failures in 0..RETRIES {
        if !last_error.is_transient() {
            break;
        }
        tokio::time::sleep(Backoff::RETRY.jittered_delay(earlier_failures)).await;
        match create(cluster, path, event).await {
            Ok(()) => return Ok(()),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kind::Kind;

    #[test]
    fn an_edit_repeats_no_event_and_a_new_fault_has_its_own() {
        let recorder = EventRecorder::default();
        for (generation, message, is_new) in [(1, "a", true), (2, "a", false), (2, "b", true)] {
            let json = json!({ "metadata": { "name": "web", "uid": "u", "generation": generation } }).to_string();
            let object = Object::new(Kind::INGRESS, &json, Ok(Arc::new(()))).unwrap();
            let warning = WarningEvent { reason: "Invalid".into(), message: message.into() };
            assert_eq!(recorder.insert_if_new(&event_name(&object, &warning)), is_new);
        }
    }
}
