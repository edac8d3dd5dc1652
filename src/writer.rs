//! Every write to the cluster goes through here: it checks that we lead, and tells the cache what came of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cache::{Cache, Object};
use crate::cluster::{self, Cluster, Kind, Name, Part};
use crate::labels::sha256_hex;
use crate::problem::{Cause, Problem, redacted};
use crate::tailnet;

/// How long an API server keeps an Event by default. A fault that comes back later is news again.
const EVENT_LIFETIME: Duration = Duration::from_secs(3600);

/// Why a step did not happen.
#[derive(Debug)]
pub enum Setback {
    /// The plan rested on old news. Planning again is all it takes, and nobody needs to hear of it.
    Stale,
    Failed {
        problem: Problem,
        /// Whether it may pass by itself, so that it is not worth reporting at once.
        is_transient: bool,
        retry_after: Option<Duration>,
    },
}

impl From<Problem> for Setback {
    fn from(problem: Problem) -> Self {
        Setback::Failed { problem, is_transient: false, retry_after: None }
    }
}

impl From<tailnet::Error> for Setback {
    fn from(error: tailnet::Error) -> Self {
        Setback::Failed { is_transient: error.is_transient(), retry_after: error.retry_after(), problem: error.into() }
    }
}

/// A Warning Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub fn new(reason: impl ToString, message: impl ToString) -> Self {
        Self { reason: reason.to_string(), message: redacted(&message.to_string()) }
    }
}

pub struct Writer {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    may_write: Box<dyn Fn() -> bool + Send + Sync>,
    published: Mutex<HashMap<String, Instant>>,
}

impl Writer {
    pub fn new(cluster: Cluster, cache: Arc<Cache>, may_write: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { cluster, cache, may_write: Box::new(may_write), published: Mutex::default() }
    }

    /// To be called before anything that changes the cluster or a tailnet.
    pub fn check_leadership(&self) -> Result<(), Setback> {
        if (self.may_write)() { Ok(()) } else { Err(Setback::Stale) }
    }

    pub async fn create(&self, kind: Kind, name: &Name, body: &Value) -> Result<Option<Arc<Object>>, Setback> {
        self.check_leadership()?;
        match self.cluster.create(kind, &name.namespace, body).await {
            Err(error) if error.is_conflict() => self.catch_up(kind, name).await,
            // It may exist all the same, and must not be overlooked if its parent goes before the watch tells of it.
            Err(error) if error.is_transient() && error.code() != Some(429) => {
                self.refresh(kind, name).await.ok();
                Err(failed("create", kind, name, error))
            }
            reply => self.learn("create", kind, name, reply),
        }
    }

    /// Patches the object, unless it has changed since this version.
    pub async fn patch(&self, object: &Object, part: Part, mut patch: Value) -> Result<Option<Arc<Object>>, Setback> {
        patch["metadata"]["resourceVersion"] = json!(object.meta.resource_version);
        self.patch_any_version(object, part, patch).await
    }

    /// Patches fields that nobody else writes, so that others' changes to the object cost no retry.
    pub async fn patch_any_version(
        &self,
        object: &Object,
        part: Part,
        mut patch: Value,
    ) -> Result<Option<Arc<Object>>, Setback> {
        self.check_leadership()?;
        patch["metadata"]["uid"] = json!(object.meta.uid);
        let (kind, name) = (object.kind, object.name());
        match self.cluster.patch(kind, &name, part, &patch).await {
            Err(error) if error.is_conflict() || error.is_not_found() || error.to_string().contains("metadata.uid") => {
                self.catch_up(kind, &name).await
            }
            reply => self.learn("update", kind, &name, reply),
        }
    }

    pub async fn delete(&self, object: &Object) -> Result<(), Setback> {
        self.check_leadership()?;
        let (kind, name) = (object.kind, object.name());
        let mut options = json!({ "preconditions": { "uid": object.meta.uid }, "propagationPolicy": "Background" });
        match kind {
            // It may have gained a device since we looked.
            Kind::Secret => options["preconditions"]["resourceVersion"] = json!(object.meta.resource_version),
            // It then outlives its Pods, which tells us when they have stopped.
            Kind::StatefulSet => options["propagationPolicy"] = json!("Foreground"),
            _ => {}
        }
        match self.cluster.delete(kind, &name, &options).await {
            Err(error) if error.is_conflict() => return self.catch_up(kind, &name).await,
            Err(error) if !error.is_not_found() => return Err(failed("delete", kind, &name, error)),
            Ok(reply) if reply.contains(r#""deletionTimestamp""#) => drop(self.cache.learn(kind, &reply)),
            _ => self.cache.bury(object),
        }
        Ok(())
    }

    /// Reads the object from the API server into the cache, and returns it.
    pub async fn refresh(&self, kind: Kind, name: &Name) -> Result<Option<Object>, Setback> {
        let cached = self.cache.read(|view| view.object(kind, name).cloned());
        let reply = self.cluster.get(kind, name).await.map_err(|error| failed("read", kind, name, error))?;
        let Some(json) = reply else {
            cached.inspect(|gone| self.cache.bury(gone));
            return Ok(None);
        };
        self.learn("read", kind, name, Ok(json.clone()))?;
        Ok(Object::parse(kind, &json, &self.cache.settings).ok())
    }

    async fn catch_up<T>(&self, kind: Kind, name: &Name) -> Result<T, Setback> {
        self.refresh(kind, name).await?;
        Err(Setback::Stale)
    }

    fn learn(
        &self,
        verb: &str,
        kind: Kind,
        name: &Name,
        reply: Result<String, cluster::Error>,
    ) -> Result<Option<Arc<Object>>, Setback> {
        reply.and_then(|json| Ok(self.cache.learn(kind, &json)?)).map_err(|error| failed(verb, kind, name, error))
    }

    /// Publishes an Event once. Its name comes from its content, so neither a retry nor a restart repeats it.
    pub async fn notify(&self, about: &Object, notice: &Notice) {
        let Object { kind, meta, .. } = about;
        let digest = sha256_hex(format!("{} {} {} {}", meta.uid, meta.generation, notice.reason, notice.message));
        let name = format!(
            "{}.{}",
            &meta.name[..meta.name.floor_char_boundary(200)].trim_end_matches(['.', '-']),
            &digest[..16]
        );
        if self.check_leadership().is_err() || !self.remember(&name) {
            return;
        }
        // Kubernetes keeps Events about cluster-scoped objects in `default`.
        let namespace = if meta.namespace.is_empty() { "default" } else { &meta.namespace };
        let event = json!({
            "metadata": { "name": name },
            "eventTime": format!("{:.6}", jiff::Timestamp::now()),
            "reportingController": "tailkeeper.dev/operator",
            "reportingInstance": "tailkeeper",
            "action": "Reconcile",
            "type": "Warning",
            "reason": notice.reason,
            "note": notice.message[..notice.message.floor_char_boundary(1000)],
            "regarding": {
                "apiVersion": kind.api_version(), "kind": kind.name(),
                "namespace": meta.namespace, "name": meta.name, "uid": meta.uid,
            },
        });
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", cluster::escaped(namespace));
        if let Err(error) = self.cluster.call(http::Method::POST, &path, Some(&event)).await
            && !error.is_conflict()
        {
            self.published.lock().remove(&name);
            tracing::debug!(%error, "cannot publish an Event");
        }
    }

    fn remember(&self, event: &str) -> bool {
        let mut published = self.published.lock();
        published.retain(|_, since| since.elapsed() < EVENT_LIFETIME);
        !published.contains_key(event) && published.insert(event.to_owned(), Instant::now()).is_none()
    }
}

pub fn failed(verb: &str, kind: Kind, name: &Name, error: cluster::Error) -> Setback {
    // Two plans can pick one node port; the loser sees the winner's Service a moment later.
    let is_transient = error.is_transient() || error.to_string().contains("port is already allocated");
    let problem = Problem::new(Cause::WriteFailed, format_args!("cannot {verb} {kind} {name}: {error}"));
    Setback::Failed { problem, is_transient, retry_after: None }
}
