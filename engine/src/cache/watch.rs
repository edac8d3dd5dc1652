//! Fills the cache: one list and one watch per kind.
//!
//! kube's watcher parses each object whole and hides the version of a list. We keep only parts of the text, and the
//! store needs that version to order a list against our own writes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Topic;
use super::store::Listed;
use crate::cluster::escaped;
use crate::{ApiError, Backoff, Cache, Cluster, Kind, Object, Trigger};

/// The API server ends a watch after this long, and we open the next.
const WATCH_SPAN: Duration = Duration::from_secs(240);
/// The API server sends a bookmark each minute, so a watch that is silent for longer may have lost its connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);
/// Every call has a deadline, so a watch that has not so much as failed for this long is stuck.
const STALL_LIMIT: Duration = Duration::from_secs(330);
const RETRY_LIMIT: Duration = Duration::from_secs(5);

/// How often a kind that is missing, and whose CRD is not watched, is looked for.
const MISSING_RECHECK: Duration = Duration::from_secs(30);

/// When the cache can do without a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Always,
    /// While its CRD is not established. Its watch starts and stops with that CRD, which must be watched too.
    /// Also until it is first permitted.
    WithCrd,
    IfFound,
    IfPermitted,
    /// As `IfFound`, and until it is first permitted. An API server that is starting refuses everything.
    IfInstalled,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub kind: Kind,
    /// Empty for all of them.
    pub namespace: String,
    /// The one field and value that objects must have.
    pub only: Option<(&'static str, String)>,
    pub need: Need,
}

impl Watch {
    /// The watch on a kind's CRD. It is by name, so that RBAC can be.
    pub fn crd(of: Kind, need: Need) -> Self {
        Self { kind: Kind::CRD, namespace: String::new(), only: Some((NAME_FIELD, of.resource())), need }
    }

    /// The one object that it is about, if it is about one.
    fn name(&self) -> Option<&str> {
        self.only.as_ref().filter(|(field, _)| *field == NAME_FIELD).map(|(_, name)| &**name)
    }

    fn url(&self, version: &str, query: &str) -> String {
        let selector = self.only.as_ref().map(|(field, value)| format!("&fieldSelector={field}%3D{}", escaped(value)));
        format!("{}?{query}{}", self.kind.collection_at(version, &self.namespace), selector.unwrap_or_default())
    }

    fn can_spare(&self, error: &ApiError, was_listed: bool) -> bool {
        match self.need {
            Need::Always => false,
            Need::IfFound => error.is_not_found(),
            Need::IfPermitted => error.code() == Some(403),
            Need::WithCrd | Need::IfInstalled => error.is_not_found() || (error.code() == Some(403) && !was_listed),
        }
    }
}

const NAME_FIELD: &str = "metadata.name";

/// All that is kept of a CRD is whether it is established.
pub(super) fn parse_crd(json: &str) -> serde_json::Result<Object> {
    #[derive(Deserialize)]
    struct Crd {
        #[serde(default)]
        status: serde_json::Value,
    }
    let status = serde_json::from_str::<Crd>(json)?.status;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    Object::new(
        Kind::CRD,
        json,
        Ok(Arc::new(conditions.any(|it| it["type"] == "Established" && it["status"] == "True"))),
    )
}

/// Why the cache could not be filled, with the fix.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}. Check KUBECONFIG, or the Pod's network path to the API server")]
    Unavailable(ApiError),
    #[error("the API server does not accept our credentials. Check KUBECONFIG or the ServiceAccount's token")]
    Unauthenticated,
    #[error("this account may not list and watch {}. Grant the RBAC of deploy/install.yaml or of the chart", .0.join(", "))]
    Forbidden(Vec<String>),
    #[error("these CRDs are not installed: {}. Apply deploy/install.yaml, or install the chart with its CRDs", .0.join(", "))]
    MissingCrds(Vec<String>),
}

pub struct Watches {
    cluster: Cluster,
    cache: Arc<Cache>,
    streams: Vec<Stream>,
    /// How often everything has been asked to list again.
    relists: watch::Sender<u64>,
}

struct Stream {
    watch: Watch,
    /// Where the watch resumes; `None` if it must list first.
    version: Mutex<Option<String>>,
    /// When it last made progress; `None` while the kind is done without.
    progress: Mutex<Option<Instant>>,
    /// When it last began a call or had an answer; `None` while it waits for its CRD.
    activity: Mutex<Option<Instant>>,
    /// How many of the relists it has done.
    relists: watch::Sender<u64>,
}

impl Stream {
    fn new(watch: Watch) -> Self {
        Self { watch, version: None.into(), progress: None.into(), activity: None.into(), relists: Default::default() }
    }

    fn note_activity(&self) {
        *self.activity.lock() = Some(Instant::now());
    }

    fn advance(&self, version: String) {
        (*self.version.lock(), *self.progress.lock()) = (Some(version), Some(Instant::now()));
        self.note_activity();
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Positioned {
    metadata: Position,
}

impl Watches {
    fn new(cluster: Cluster, cache: Arc<Cache>, watches: Vec<Watch>) -> Self {
        Self { cluster, cache, streams: watches.into_iter().map(Stream::new).collect(), relists: Default::default() }
    }

    /// Lists every kind once.
    pub async fn load(cluster: Cluster, cache: Arc<Cache>, watches: Vec<Watch>) -> Result<Arc<Self>, LoadError> {
        let this = Self::new(cluster, cache, watches);
        let mut failures = Vec::new();
        // The CRDs come first, as they tell which of the optional kinds there are.
        for is_optional in [false, true] {
            let streams = this.streams.iter().filter(|stream| (stream.watch.need == Need::WithCrd) == is_optional);
            let lists = streams.map(async |stream| {
                if !this.is_served(&stream.watch) {
                    this.do_without(stream);
                    return None;
                }
                let error = this.list_patiently(stream).await.err()?;
                this.do_without(stream);
                (!stream.watch.can_spare(&error, false)).then_some((stream.watch.kind, error))
            });
            failures.extend(join_all(lists).await.into_iter().flatten());
        }
        explain(failures).map_or_else(|| Ok(Arc::new(this)), Err)
    }

    /// Keeps the cache current, for ever.
    pub async fn run(self: Arc<Self>) {
        let mut tasks = tokio::task::JoinSet::new();
        for (index, stream) in self.streams.iter().enumerate() {
            // RBAC that is missing at the start is missing on purpose.
            if stream.watch.need != Need::IfPermitted || stream.version.lock().is_some() {
                let this = self.clone();
                tasks.spawn(async move { this.follow(&this.streams[index]).await });
            } else {
                stream.relists.send_replace(u64::MAX);
            }
        }
        tasks.join_next().await;
    }

    /// Returns once every kind has been listed afresh. The watches must [run](Self::run).
    pub async fn relist(&self) {
        self.relists.send_modify(|count| *count += 1);
        let count = *self.relists.borrow();
        for stream in &self.streams {
            let mut relists = stream.relists.subscribe();
            // A kind that we can do without must not hold up the others for good.
            let limit = if stream.watch.need == Need::Always { Duration::MAX } else { MISSING_RECHECK };
            tokio::time::timeout(limit, relists.wait_for(|done| *done >= count)).await.ok();
        }
    }

    /// How long ago each watch last made progress.
    pub fn ages(&self) -> impl Iterator<Item = (Kind, Duration)> {
        self.streams.iter().filter_map(|stream| Some((stream.watch.kind, (*stream.progress.lock())?.elapsed())))
    }

    /// A kind whose watch no longer even tries. One that keeps failing is not stuck: a restart would not help it.
    pub fn stalled(&self) -> Option<Kind> {
        let is_stuck = |stream: &&Stream| stream.activity.lock().is_some_and(|last| last.elapsed() > STALL_LIMIT);
        self.streams.iter().find(is_stuck).map(|stream| stream.watch.kind)
    }

    fn is_served(&self, watch: &Watch) -> bool {
        watch.need != Need::WithCrd || self.cache.read(|view| view.has_crd(watch.kind))
    }

    fn do_without(&self, stream: &Stream) {
        (*stream.version.lock(), *stream.progress.lock()) = (None, None);
        // Other watches may have other objects of the kind.
        self.cache.update(|store| match stream.watch.name() {
            Some(name) => store.forget(stream.watch.kind, name),
            None => store.unlist(stream.watch.kind),
        });
        self.cache.contents.write().doubts.settle(stream.watch.kind);
    }

    async fn follow(&self, stream: &Stream) {
        let mut relists = self.relists.subscribe();
        loop {
            let count = *relists.borrow_and_update();
            if count > *stream.relists.borrow() {
                *stream.version.lock() = None;
            }
            tokio::select! { () = self.keep_current(stream, count) => {}, _ = relists.changed() => {} }
        }
    }

    async fn keep_current(&self, stream: &Stream, relists: u64) {
        let (kind, mut backoff) = (stream.watch.kind, Backoff::default());
        let (mut was_cut_short, mut is_missing) = (false, false);
        loop {
            // The API server ends the watches of a CRD that is deleted.
            if !self.is_served(&stream.watch) {
                self.do_without(stream);
                *stream.activity.lock() = None;
                stream.relists.send_replace(relists);
                self.cache.until(|view| view.has_crd(kind).then_some(())).await;
            }
            stream.note_activity();
            let (started, version) = (Instant::now(), stream.version.lock().clone());
            let is_watching = version.is_some();
            let result = match version {
                Some(version) if was_cut_short => self.resume(stream, &version).await,
                Some(version) => self.watch(stream, &version).await,
                None => self.list(stream).await.inspect(|()| _ = stream.relists.send_replace(relists)),
            };
            was_cut_short = is_watching && (result.is_err() || started.elapsed() < WATCH_SPAN);
            let is_brief = is_watching && started.elapsed() < Duration::from_secs(1);
            // A watch that worked for a while and then broke, as behind a load balancer, is no repeated failure.
            if is_watching && started.elapsed() > RETRY_LIMIT && *stream.progress.lock() > Some(started) {
                backoff = Backoff::default();
            }
            match result {
                Err(error)
                    // With its CRD there, a kind that is not found is about to be served, or the CRD about to go.
                    if !(stream.watch.need == Need::WithCrd && error.is_not_found())
                        && stream.watch.can_spare(&error, stream.progress.lock().is_some()) =>
                {
                    if !std::mem::replace(&mut is_missing, true) {
                        let what = stream.watch.name().map_or(kind.resource(), str::to_owned);
                        tracing::warn!(%error, "going on without {what}, until it can be listed");
                    }
                    self.do_without(stream);
                    stream.relists.send_replace(relists);
                    tokio::time::sleep(MISSING_RECHECK).await;
                }
                Ok(()) if !is_brief => (backoff, is_missing) = (Backoff::default(), false),
                result => {
                    if let Err(error) = result {
                        self.cache.contents.write().doubts.raise(kind);
                        // Gone, or from a future that a restored cluster no longer has.
                        if matches!(error.code(), Some(410 | 504)) {
                            *stream.version.lock() = None;
                        } else if backoff.failures() == 3 {
                            tracing::warn!(%kind, %error, "cannot watch; retrying");
                        }
                    }
                    tokio::time::sleep(backoff.fail().min(RETRY_LIMIT)).await;
                }
            }
        }
    }

    /// Goes on with a watch that was cut short, unless the cluster may have been restored meanwhile.
    ///
    /// A watch from a version that is yet to come gets no error. And a restored cluster soon passes our version again, so
    /// any time without an API server calls for a list.
    async fn resume(&self, stream: &Stream, version: &str) -> Result<(), ApiError> {
        let newest = self.newest(stream);
        let reply = self.cluster.call(Method::GET, &self.url(stream, "limit=1"), None).await;
        let now = reply.and_then(|reply| Ok(serde_json::from_str::<Positioned>(&reply)?.metadata.resource_version));
        match now {
            Ok(now) if now.parse().unwrap_or(0) >= newest => {
                self.cache.contents.write().doubts.settle(stream.watch.kind);
                self.watch(stream, version).await
            }
            Err(error) if error.code() == Some(429) => Err(error),
            doubt => {
                *stream.version.lock() = None;
                doubt.map(drop)
            }
        }
    }

    fn newest(&self, stream: &Stream) -> u64 {
        let watched = stream.version.lock().as_ref().and_then(|version| version.parse().ok());
        self.cache.contents.read().store.newest(stream.watch.kind).max(watched.unwrap_or(0))
    }

    /// Rides out a busy API server, but not an absent one.
    async fn list_patiently(&self, stream: &Stream) -> Result<(), ApiError> {
        let (mut backoff, started) = (Backoff::default(), Instant::now());
        loop {
            match self.list(stream).await {
                Err(error) if error.is_transient() || error.code() == Some(410) => {
                    let patience = Duration::from_secs(if error.code().is_some() { 30 } else { 2 });
                    if started.elapsed() > patience {
                        return Err(error);
                    }
                    tokio::time::sleep(backoff.fail().min(RETRY_LIMIT)).await;
                }
                result => return result,
            }
        }
    }

    fn url(&self, stream: &Stream, query: &str) -> String {
        stream.watch.url(self.cluster.version(stream.watch.kind), query)
    }

    /// Finds the version that is served, which a new release of a CRD may change.
    async fn list(&self, stream: &Stream) -> Result<(), ApiError> {
        let kind = stream.watch.kind.0;
        let mut result = self.list_at(stream, kind.api_version).await;
        for version in kind.other_versions {
            if result.as_ref().is_err_and(ApiError::is_not_found) {
                result = self.list_at(stream, version).await;
            }
        }
        result
    }

    async fn list_at(&self, stream: &Stream, api_version: &'static str) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let (kind, mut objects, mut position) = (stream.watch.kind, Vec::new(), Position::default());
        let newest = self.newest(stream);
        self.cache.contents.write().store.expect_list(kind);
        loop {
            stream.note_activity();
            let url = stream.watch.url(api_version, &format!("limit=500&continue={}", escaped(&position.r#continue)));
            let reply = self.cluster.call(Method::GET, &url, None).await?;
            let page: Page = serde_json::from_str(&reply)?;
            objects.extend(page.items.into_iter().flatten().filter_map(|item| self.parse(kind, item)).map(Arc::new));
            position = page.metadata;
            if position.r#continue.is_empty() {
                break;
            }
        }
        self.cluster.set_version(kind, api_version);
        let version = position.resource_version.parse().unwrap_or(0);
        if version < newest {
            tracing::warn!(%kind, "the cluster has gone back in time, as after a restore; taking it as it is now");
        }
        let at = if version < newest { Listed::Restored(version) } else { Listed::At(version) };
        self.cache.contents.write().doubts.note_list(kind);
        self.cache.update(|store| store.replace(kind, stream.watch.name(), objects, at));
        self.cache.contents.write().doubts.settle(kind);
        self.cache.wake(Topic::of(("listed", kind)), &Trigger::Start);
        stream.advance(position.resource_version);
        Ok(())
    }

    async fn watch(&self, stream: &Stream, version: &str) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let (version, seconds) = (escaped(version), WATCH_SPAN.as_secs());
        let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}");
        let mut lines = pin!(self.cluster.lines(&self.url(stream, &query)).await?);
        while let Some(line) = tokio::time::timeout(SILENCE_LIMIT, lines.try_next()).await.unwrap_or(Ok(None))? {
            let event: Event = serde_json::from_str(&line)?;
            let version = match event.r#type {
                "ERROR" => return Err(ApiError::Refused(serde_json::from_str(event.object.get())?)),
                "BOOKMARK" => serde_json::from_str::<Positioned>(event.object.get())?.metadata.resource_version,
                change => {
                    let Some(object) = self.parse(stream.watch.kind, event.object) else { continue };
                    let version = object.meta.resource_version.to_string();
                    self.cache.update(|store| match change {
                        "DELETED" => store.observe_deletion(&object),
                        _ => store.observe(object),
                    });
                    version
                }
            };
            stream.advance(version);
        }
        *stream.progress.lock() = Some(Instant::now());
        Ok(())
    }

    fn parse(&self, kind: Kind, json: &RawValue) -> Option<Object> {
        let object = (self.cache.parse)(kind, json.get());
        object.inspect_err(|_| tracing::warn!(%kind, "skipping an object whose metadata cannot be read")).ok()
    }
}

/// Folds the failures of all lists into the one message that helps most.
fn explain(failures: Vec<(Kind, ApiError)>) -> Option<LoadError> {
    let resources = |code| -> Vec<String> {
        failures.iter().filter(|(_, error)| error.code() == Some(code)).map(|(kind, _)| kind.resource()).collect()
    };
    Some(match (resources(401), resources(403), resources(404)) {
        (refused, _, _) if !refused.is_empty() => LoadError::Unauthenticated,
        (_, forbidden, _) if !forbidden.is_empty() => LoadError::Forbidden(forbidden),
        (_, _, missing) if !missing.is_empty() => LoadError::MissingCrds(missing),
        _ => LoadError::Unavailable(failures.into_iter().next()?.1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_outage_of_any_length_is_no_stall_and_a_watch_that_stops_trying_is() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let cluster = Cluster::connect(kube::Config::new(format!("http://{closed}").parse().unwrap())).unwrap();
        let cache = Cache::new(|kind, json| Object::new(kind, json, Ok(Arc::new(()))));
        let watch = Watch { kind: Kind::ROLE, namespace: String::new(), only: None, need: Need::Always };
        let watches = Watches::new(cluster, cache, vec![watch]);
        watches.streams[0].advance("1".into());
        tokio::time::timeout(3 * STALL_LIMIT, watches.follow(&watches.streams[0])).await.unwrap_err();
        assert_eq!((watches.stalled(), watches.streams[0].version.lock().clone()), (None, None));
        tokio::time::advance(2 * STALL_LIMIT).await;
        assert_eq!(watches.stalled(), Some(Kind::ROLE));
    }
}
