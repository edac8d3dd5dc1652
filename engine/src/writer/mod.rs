//! Every write to the cluster goes through here: it checks that we lead, and tells the cache what came of it.

mod events;

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::cache::{Cache, Object};
use crate::cluster::{ApiError, Cluster, Part, Verb};
use crate::kind::{Kind, Name};
use crate::plan::{Step, WarningEvent};
use events::EventRecorder;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The object has changed, or we no longer lead. The pass is requeued, and nothing is reported.
    #[error("conflict: the object has changed since it was read")]
    Stale,
    #[error("cannot {0}: {1}")]
    Failed(String, ApiError),
}

impl WriteError {
    pub fn new(verb: &str, kind: Kind, name: &Name, error: ApiError) -> Self {
        Self::Failed(format!("{verb} {kind} {name}"), error)
    }
}

/// The object as a write left it.
type Written = Result<Arc<Object>, WriteError>;

/// Takes the steps of plans.
pub struct Writer {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    may_write: Box<dyn Fn() -> bool + Send + Sync>,
    events: EventRecorder,
}

impl Writer {
    pub fn new(cluster: Cluster, cache: Arc<Cache>, may_write: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { cluster, cache, may_write: Box::new(may_write), events: EventRecorder::default() })
    }

    /// To be called before anything that changes the cluster or the world outside.
    pub fn check_leadership(&self) -> Result<(), WriteError> {
        if (self.may_write)() { Ok(()) } else { Err(WriteError::Stale) }
    }

    /// Takes a step in the cluster. An effect is handed back, for the caller to run.
    pub async fn take<E>(&self, step: Step<E>) -> Result<Option<E>, WriteError> {
        match step {
            Step::Create(name, child) => {
                self.create(child.kind, &name, &child.manifest()).await?;
            }
            Step::Update(live, patch, _) => {
                self.patch(&live, Part::Main, patch).await?;
            }
            Step::Edit(live, part, patch) => {
                self.patch(&live, part, patch).await?;
            }
            Step::Annotate(live, annotations) => {
                let patch = json!({ "metadata": { "annotations": annotations } });
                self.patch_any_version(&live, Part::Main, patch).await?;
            }
            Step::Delete(live) => self.delete(&live).await?,
            Step::Confirm(check) => {
                let found = self.refresh(check.kind, &check.name).await?;
                if !(check.is_expected)(found.as_deref()) {
                    return Err(WriteError::Stale);
                }
            }
            Step::Warn(about, event) => self.warn(&about, &event).await,
            Step::Effect(effect) => return Ok(Some(effect)),
        }
        Ok(None)
    }

    pub async fn create(&self, kind: Kind, name: &Name, body: &Value) -> Written {
        self.check_leadership()?;
        match self.cluster.send(kind, name, Verb::Create(body)).await {
            Err(error) if error.is_conflict() => self.refresh_after_conflict(kind, name).await,
            // It may exist all the same, and must not be overlooked if its parent goes before the watch tells of it.
            Err(error) if error.is_transient() && error.code() != Some(429) => {
                let _ = self.refresh(kind, name).await;
                Err(WriteError::new("create", kind, name, error))
            }
            reply => self.learn("create", kind, name, reply),
        }
    }

    /// Patches the object, unless it has changed since this version.
    pub async fn patch(&self, object: &Object, part: Part, mut patch: Value) -> Written {
        patch["metadata"]["resourceVersion"] = json!(object.meta.resource_version);
        self.patch_any_version(object, part, patch).await
    }

    /// Patches fields that nobody else writes, so that others' changes to the object cost no retry.
    pub async fn patch_any_version(&self, object: &Object, part: Part, mut patch: Value) -> Written {
        self.check_leadership()?;
        patch["metadata"]["uid"] = json!(object.meta.uid);
        let kind = object.kind;
        let name = object.name();
        let is_replaced = |error: &ApiError| error.causes().iter().any(|cause| cause.field == "metadata.uid");
        match self.cluster.send(kind, &name, Verb::Patch(part, &patch)).await {
            Err(error) if error.is_conflict() || is_replaced(&error) => self.refresh_after_conflict(kind, &name).await,
            Err(error) if error.is_not_found() => match self.refresh(kind, &name).await? {
                // The object is there, so it is the subresource that its CRD lacks. No retry will mend that.
                Some(found) if found.meta.uid == object.meta.uid => Err(WriteError::new("update", kind, &name, error)),
                _ => Err(WriteError::Stale),
            },
            reply => self.learn("update", kind, &name, reply),
        }
    }

    pub async fn delete(&self, object: &Object) -> Result<(), WriteError> {
        self.check_leadership()?;
        let kind = object.kind;
        let name = object.name();
        let mut options = json!({ "preconditions": { "uid": object.meta.uid }, "propagationPolicy": "Background" });
        if kind.name == Kind::SECRET.name {
            // It may have gained something irreplaceable since we looked.
            options["preconditions"]["resourceVersion"] = json!(object.meta.resource_version);
        } else if kind == Kind::STATEFUL_SET {
            // It then outlives its Pods, which tells us when they have stopped.
            options["propagationPolicy"] = json!("Foreground");
        }
        match self.cluster.send(kind, &name, Verb::Delete(&options)).await {
            Err(error) if error.is_conflict() => return self.refresh_after_conflict(kind, &name).await,
            Err(error) if !error.is_not_found() => return Err(WriteError::new("delete", kind, &name, error)),
            Ok(reply) if is_terminating(&reply) => {
                // If the reply cannot be read, the watch tells of the deletion.
                let _ = self.cache.learn(kind, &reply);
            }
            Ok(_) | Err(_) => self.cache.tombstone(object),
        }
        Ok(())
    }

    /// Reads the object from the API server into the cache, and returns it.
    async fn refresh(&self, kind: Kind, name: &Name) -> Result<Option<Arc<Object>>, WriteError> {
        let cached = self.cache.read(|view| view.object(kind, name).cloned());
        if self.cluster.is_in_memory() {
            return Ok(cached);
        }
        match self.cluster.send(kind, name, Verb::Get).await {
            Err(error) if error.is_not_found() => {
                if let Some(gone) = cached {
                    self.cache.tombstone(&gone);
                }
                Ok(None)
            }
            reply => Ok(Some(self.learn("read", kind, name, reply)?)),
        }
    }

    /// Always fails, but first updates the cache, so that the retry plans from the current object.
    async fn refresh_after_conflict<T>(&self, kind: Kind, name: &Name) -> Result<T, WriteError> {
        self.refresh(kind, name).await?;
        Err(WriteError::Stale)
    }

    fn learn(&self, verb: &str, kind: Kind, name: &Name, reply: Result<String, ApiError>) -> Written {
        let learnt = reply.and_then(|json| Ok(self.cache.learn(kind, &json)?));
        learnt.map_err(|error| WriteError::new(verb, kind, name, error))
    }

    /// Publishes an Event once. Its name comes from its content, so neither a retry nor a restart repeats it.
    pub async fn warn(&self, about: &Object, warning: &WarningEvent) {
        if self.check_leadership().is_ok() {
            self.events.publish(&self.cluster, about, warning).await;
        }
    }
}

/// Whether the reply to a deletion is the object with a `deletionTimestamp`, which may still wait for finalizers.
fn is_terminating(reply: &str) -> bool {
    #[derive(Deserialize)]
    struct Reply {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        deletion_timestamp: Option<IgnoredAny>,
    }
    serde_json::from_str::<Reply>(reply).is_ok_and(|reply| reply.metadata.deletion_timestamp.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_objects_own_deletion_timestamp_says_that_it_is_terminating() {
        assert!(is_terminating(r#"{"metadata":{"deletionTimestamp":"2025-01-01T00:00:00Z"}}"#));
        for reply in [
            r#"{"metadata":{"labels":{"deletionTimestamp":"x"}},"data":{"deletionTimestamp":"x"}}"#,
            r#"{"metadata":{"deletionTimestamp":null}}"#,
            r#"{"kind":"Status","metadata":{},"details":{"name":"deletionTimestamp"}}"#,
            "",
        ] {
            assert!(!is_terminating(reply), "{reply}");
        }
    }
}
