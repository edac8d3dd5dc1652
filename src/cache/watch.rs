//! Fills the cache: one list and one watch per kind.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::readers::Topic;
use super::{Cache, Object, SERVICE_MONITOR_CRD};
use crate::cluster::{self, Cluster, Kind, Reach, escaped};
use crate::work::Backoff;

/// The API server ends a watch after this long, and we open the next.
const WATCH_SPAN: Duration = Duration::from_secs(240);
/// The API server sends a bookmark each minute, so a watch that is silent for longer may have lost its connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);
/// A healthy watch at least reconnects within this time.
const STALL_LIMIT: Duration = Duration::from_secs(330);
const RETRY_LIMIT: Duration = Duration::from_secs(5);

/// How much of the cluster is cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// What the rules read. Secrets are left out if we may not read them.
    Admission,
    /// What can have our finalizers. Kinds whose CRDs are gone are left out.
    Finalizers,
    /// Everything, for a command that may meet an older official operator.
    Survey,
    Everything,
}

impl Coverage {
    fn kinds(self) -> Vec<Kind> {
        use Kind::*;
        let mut kinds = Kind::CUSTOM.to_vec();
        kinds.extend([Service, Ingress, Secret, ServiceAccount, CustomResourceDefinition]);
        if self.has_children() {
            kinds.extend([IngressClass, EndpointSlice, Node, ConfigMap, Role, RoleBinding]);
            kinds.extend([StatefulSet, Deployment, Pod, PodDisruptionBudget, Event]);
        }
        kinds
    }

    fn has_children(self) -> bool {
        matches!(self, Coverage::Survey | Coverage::Everything)
    }

    fn can_spare(self, kind: Kind, error: &cluster::Error) -> bool {
        let is_recent = matches!(kind, Kind::PeerRelay | Kind::Tailnet | Kind::ProxyGroupPolicy);
        match self {
            Coverage::Admission if kind == Kind::Secret => error.code() == Some(403),
            Coverage::Admission | Coverage::Survey => is_recent && error.is_not_found(),
            Coverage::Finalizers => error.is_not_found(),
            Coverage::Everything => false,
        }
    }
}

/// Why the cache could not be filled, with the fix.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}. Check KUBECONFIG, or the Pod's network path to the API server")]
    Unavailable(cluster::Error),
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
    coverage: Coverage,
    /// Where each kind's watch resumes; absent if it must list first.
    versions: Mutex<HashMap<Kind, String>>,
    progress: Mutex<HashMap<Kind, Instant>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

impl Watches {
    /// Lists every kind once.
    pub async fn load(cluster: Cluster, cache: Arc<Cache>, coverage: Coverage) -> Result<Arc<Self>, LoadError> {
        let watches = Self { cluster, cache, coverage, versions: Mutex::default(), progress: Mutex::default() };
        let lists = coverage.kinds().into_iter().map(async |kind| (kind, watches.list_patiently(kind).await));
        let mut failures = futures::future::join_all(lists).await;
        if watches.wants_monitors() {
            failures.push((Kind::ServiceMonitor, watches.list_patiently(Kind::ServiceMonitor).await));
        }
        let failures = failures.into_iter().filter_map(|(kind, result)| Some((kind, result.err()?)));
        let failures = failures.filter(|(kind, error)| !coverage.can_spare(*kind, error));
        explain(failures.collect()).map_or_else(|| Ok(Arc::new(watches)), Err)
    }

    /// Keeps the cache current, for ever.
    pub async fn run(self: Arc<Self>) {
        let mut tasks = tokio::task::JoinSet::new();
        let kinds: std::collections::BTreeSet<Kind> =
            self.versions.lock().keys().copied().chain(Kind::CUSTOM).chain([Kind::ServiceMonitor]).collect();
        for kind in kinds {
            tasks.spawn(self.clone().follow(kind));
        }
        tasks.join_next().await;
    }

    /// A kind whose watch has stopped making progress.
    pub fn stalled(&self) -> Option<Kind> {
        self.progress.lock().iter().find(|(_, last)| last.elapsed() > STALL_LIMIT).map(|(kind, _)| *kind)
    }

    fn wants_monitors(&self) -> bool {
        self.coverage.has_children() && self.cache.read(|view| view.has_service_monitor_crd())
    }

    async fn follow(self: Arc<Self>, kind: Kind) {
        let mut backoff = Backoff::default();
        loop {
            if kind == Kind::ServiceMonitor && !self.wants_monitors() {
                self.progress.lock().remove(&kind);
                if self.versions.lock().remove(&kind).is_some() {
                    self.cache.update(|store| store.replace(kind, Vec::new(), 0));
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            let started = Instant::now();
            let version = self.versions.lock().get(&kind).cloned();
            let is_watching = version.is_some();
            let result = match version {
                Some(version) => self.watch(kind, &version).await,
                None => self.list(kind).await,
            };
            let is_brief = is_watching && started.elapsed() < Duration::from_secs(1);
            // A watch that worked for a while and then broke, as behind a load balancer, is no repeated failure.
            if is_watching && started.elapsed() > RETRY_LIMIT && self.progress.lock().get(&kind) > Some(&started) {
                backoff = Backoff::default();
            }
            match result {
                // Its CRD may come with the official operator's next upgrade.
                Err(error) if self.coverage.can_spare(kind, &error) => {
                    self.progress.lock().remove(&kind);
                    tokio::time::sleep(Duration::from_secs(30)).await;
                }
                Ok(()) if !is_brief => backoff = Backoff::default(),
                result => {
                    if let Err(error) = result {
                        // Gone, or from a future that a restored cluster no longer has.
                        if matches!(error.code(), Some(410 | 504)) {
                            self.versions.lock().remove(&kind);
                        } else if backoff.failures() == 3 {
                            tracing::warn!(%kind, %error, "cannot watch; retrying");
                        }
                    }
                    tokio::time::sleep(backoff.fail().min(RETRY_LIMIT)).await;
                }
            }
        }
    }

    fn url(&self, kind: Kind, query: &str) -> String {
        let namespace = if kind.reach() == Reach::OwnNamespace { &self.cache.settings.namespace } else { "" };
        let selector = match kind {
            Kind::CustomResourceDefinition => format!("&fieldSelector=metadata.name%3D{SERVICE_MONITOR_CRD}"),
            // Only an Event says why a Pod was never created.
            Kind::Event => "&fieldSelector=reason%3DFailedCreate".to_owned(),
            _ => String::new(),
        };
        format!("{}?{query}{selector}", kind.collection(namespace))
    }

    fn advance(&self, kind: Kind, version: String) {
        self.versions.lock().insert(kind, version);
        self.progress.lock().insert(kind, Instant::now());
    }

    /// Rides out a busy API server, but not an absent one.
    async fn list_patiently(&self, kind: Kind) -> Result<(), cluster::Error> {
        let (mut backoff, started) = (Backoff::default(), Instant::now());
        loop {
            match self.list(kind).await {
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

    async fn list(&self, kind: Kind) -> Result<(), cluster::Error> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let (mut objects, mut position) = (Vec::new(), Position::default());
        loop {
            let url = self.url(kind, &format!("limit=500&continue={}", escaped(&position.r#continue)));
            let reply = self.cluster.call(Method::GET, &url, None).await?;
            let page: Page = serde_json::from_str(&reply)?;
            objects.extend(page.items.into_iter().flatten().filter_map(|item| self.parse(kind, item)).map(Arc::new));
            position = page.metadata;
            if position.r#continue.is_empty() {
                break;
            }
        }
        self.cache.update(|store| store.replace(kind, objects, position.resource_version.parse().unwrap_or(0)));
        self.cache.wake(Topic::of(("listed", kind)));
        self.advance(kind, position.resource_version);
        Ok(())
    }

    async fn watch(&self, kind: Kind, version: &str) -> Result<(), cluster::Error> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Bookmark {
            metadata: Position,
        }
        let (version, seconds) = (escaped(version), WATCH_SPAN.as_secs());
        let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}");
        let mut lines = pin!(self.cluster.lines(&self.url(kind, &query)).await?);
        while let Some(line) = tokio::time::timeout(SILENCE_LIMIT, lines.try_next()).await.unwrap_or(Ok(None))? {
            let event: Event = serde_json::from_str(&line)?;
            let version = match event.r#type {
                "ERROR" => {
                    let status: kube::core::Status = serde_json::from_str(event.object.get())?;
                    return Err(cluster::Error::Refused { code: status.code, message: status.message });
                }
                "BOOKMARK" => serde_json::from_str::<Bookmark>(event.object.get())?.metadata.resource_version,
                change => {
                    let Some(object) = self.parse(kind, event.object) else { continue };
                    let version = object.meta.resource_version.to_string();
                    self.cache.update(|store| match change {
                        "DELETED" => store.observe_deletion(&object),
                        _ => store.observe(object),
                    });
                    version
                }
            };
            self.advance(kind, version);
        }
        self.progress.lock().insert(kind, Instant::now());
        Ok(())
    }

    fn parse(&self, kind: Kind, json: &RawValue) -> Option<Object> {
        let object = Object::parse(kind, json.get(), &self.cache.settings);
        object.inspect_err(|_| tracing::warn!(%kind, "skipping an object whose metadata cannot be read")).ok()
    }
}

/// Folds the failures of all lists into the one message that helps most.
fn explain(failures: Vec<(Kind, cluster::Error)>) -> Option<LoadError> {
    let resources = |code| -> Vec<String> {
        let resource = |kind: &Kind| match kind.api_version().split_once('/') {
            Some((group, _)) => format!("{}.{group}", kind.plural()),
            None => kind.plural().to_owned(),
        };
        failures.iter().filter(|(_, error)| error.code() == Some(code)).map(|(kind, _)| resource(kind)).collect()
    };
    Some(match (resources(401), resources(403), resources(404)) {
        (refused, _, _) if !refused.is_empty() => LoadError::Unauthenticated,
        (_, forbidden, _) if !forbidden.is_empty() => LoadError::Forbidden(forbidden),
        (_, _, missing) if !missing.is_empty() => LoadError::MissingCrds(missing),
        _ => LoadError::Unavailable(failures.into_iter().next()?.1),
    })
}
