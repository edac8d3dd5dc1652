//! The list and watch requests of a [`Reflector`], and how their replies get into the cache.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{Stream, TryStreamExt};
use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use super::reflector::{Reflector, SILENCE_LIMIT, WATCH_SPAN, has_run_full_span};
use super::target::Need;
use crate::cache::{Listed, Missing, Object};
use crate::cluster::ApiError;
use crate::kind::escaped;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: String,
}

/// A list or a bookmark, of which only the resourceVersion is wanted.
#[derive(Deserialize)]
struct Versioned {
    metadata: ListMeta,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Reflector {
    /// Lists the kind in the first API version that is served, which a new release of a CRD may change.
    pub(super) async fn list(&self) -> Result<(), ApiError> {
        let resource = self.watch.kind.0;
        let mut result = self.list_at(resource.api_version).await;
        for api_version in resource.other_versions {
            if result.as_ref().is_err_and(ApiError::is_not_found) {
                result = self.list_at(api_version).await;
            }
        }
        match result {
            Err(error) if error.is_forbidden() && self.watch.need == Need::IfInstalled => {
                Err(self.explain_refusal(error).await)
            }
            result => result,
        }
    }

    /// RBAC is asked first, so a kind that is not even installed may be forbidden too. Anyone may ask which are.
    async fn explain_refusal(&self, refusal: ApiError) -> ApiError {
        let kind = self.watch.kind;
        let Err(error) = self.cluster.call(Method::GET, &kind.discovery_path(), None).await else { return refusal };
        // An API server that is starting refuses everything, which says nothing new of the kind.
        if self.cache.read(|view| view.why_missing(kind)) == Some(Missing::NotInstalled) {
            return ApiError::refused(404, "not installed");
        }
        error
    }

    async fn list_at(&self, api_version: &'static str) -> Result<(), ApiError> {
        let kind = self.watch.kind;
        let newest_seen = self.newest_version_seen();
        self.cache.expect_list(kind);

        let mut objects = Vec::new();
        let mut continue_token = String::new();
        let list_version = loop {
            self.note_activity();
            let url = self.watch.url(api_version, &format!("limit=500&continue={}", escaped(&continue_token)));
            let reply = self.cluster.call(Method::GET, &url, None).await?;
            let page: Page = serde_json::from_str(&reply)?;
            let items = page.items.unwrap_or_default();
            objects.extend(items.into_iter().filter_map(|item| self.parse(item)).map(Arc::new));
            if page.metadata.r#continue.is_empty() {
                break page.metadata.resource_version;
            }
            continue_token = page.metadata.r#continue;
        };
        self.cluster.set_version(kind, api_version);

        let version = list_version.parse().unwrap_or(0);
        let listed = if version < newest_seen {
            tracing::warn!(
                %kind,
                "the cluster has gone back in time, as after a restore of etcd; continuing from its present state"
            );
            Listed::Restored(version)
        } else {
            Listed::At(version)
        };
        self.cache.apply_list(kind, self.watch.name(), objects, listed);
        self.advance_to(list_version);
        Ok(())
    }

    /// Goes on with a watch that was interrupted, unless the cluster may have been restored meanwhile.
    ///
    /// A watch from a version that is yet to come gets no error. And a restored cluster soon passes our version again,
    /// so any time without an API server calls for a list.
    pub(super) async fn resume(&self, version: &str) -> Result<(), ApiError> {
        let newest_seen = self.newest_version_seen();
        let current = match self.current_version().await {
            Ok(current) => current,
            // An API server that throttles us has not been away.
            Err(error) if error.code() == Some(429) => return Err(error),
            Err(error) => {
                self.require_list();
                return Err(error);
            }
        };
        if current < newest_seen {
            self.require_list();
            return Ok(());
        }
        self.cache.mark_current(self.watch.kind);
        self.watch_from(version).await
    }

    async fn current_version(&self) -> Result<u64, ApiError> {
        let reply = self.cluster.call(Method::GET, &self.url("limit=1"), None).await?;
        let list: Versioned = serde_json::from_str(&reply)?;
        Ok(list.metadata.resource_version.parse().unwrap_or(0))
    }

    fn newest_version_seen(&self) -> u64 {
        let watched = self.resume_from().and_then(|version| version.parse().ok()).unwrap_or(0);
        self.cache.newest_version(self.watch.kind).max(watched)
    }

    pub(super) async fn watch_from(&self, version: &str) -> Result<(), ApiError> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
            escaped(version),
            WATCH_SPAN.as_secs()
        );
        let started = Instant::now();
        let lines = self.cluster.lines(&self.url(&query)).await?;
        self.read_events(lines, started).await
    }

    /// Applies the events of a watch that was requested at `started`, until it ends or falls silent.
    pub(super) async fn read_events(
        &self,
        lines: impl Stream<Item = Result<String, ApiError>>,
        started: Instant,
    ) -> Result<(), ApiError> {
        let mut lines = pin!(lines);
        loop {
            let Ok(next) = timeout(SILENCE_LIMIT, lines.try_next()).await else {
                let seconds = SILENCE_LIMIT.as_secs();
                tracing::warn!(
                    kind = %self.watch.kind,
                    "the watch has been silent for {seconds} s; listing again. If this repeats, check any proxy in \
                     front of the API server"
                );
                self.silences.fetch_add(1, Ordering::Relaxed);
                self.require_list();
                return Ok(());
            };
            let Some(line) = next? else { break };
            self.apply_event(&line)?;
        }

        // The API server's own end comes after all its events. An earlier end may be a proxy's, and proves nothing.
        if has_run_full_span(started) {
            self.note_progress();
        } else if self.age().is_some_and(|age| age > SILENCE_LIMIT) {
            tracing::warn!(
                kind = %self.watch.kind,
                "the watch keeps ending early, with nothing delivered; let any proxy in front of the API server keep \
                 idle connections for a minute"
            );
        }
        Ok(())
    }

    fn apply_event(&self, line: &str) -> Result<(), ApiError> {
        let event: WatchEvent = serde_json::from_str(line)?;
        match event.r#type {
            "ERROR" => return Err(ApiError::Refused(serde_json::from_str(event.object.get())?)),
            "BOOKMARK" => {
                let bookmark: Versioned = serde_json::from_str(event.object.get())?;
                self.advance_to(bookmark.metadata.resource_version);
            }
            change => {
                let Some(object) = self.parse(event.object) else { return Ok(()) };
                let version = object.meta.resource_version.to_string();
                if change == "DELETED" {
                    self.cache.observe_deletion(&object);
                } else {
                    self.cache.observe(object);
                }
                self.advance_to(version);
            }
        }
        Ok(())
    }

    fn url(&self, query: &str) -> String {
        self.watch.url(self.cluster.version(self.watch.kind), query)
    }

    fn parse(&self, json: &RawValue) -> Option<Object> {
        let kind = self.watch.kind;
        let object = self.cache.parse(kind, json.get());
        if object.is_err() {
            tracing::warn!(%kind, "skipping an object whose metadata cannot be read");
        }
        object.ok()
    }
}
