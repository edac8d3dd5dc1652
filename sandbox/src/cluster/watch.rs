//! Following a collection: one list, then watches.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::{ApiError, Client, client::send};
use crate::{ObjectExt, runtime::Spawner};

/// What became of the object with a key: its new version, or `None` if it is gone.
pub(crate) type Change = (String, Option<Value>);

/// The objects under a path that match some selectors.
#[derive(Clone)]
pub(crate) struct Collection {
    pub path: String,
    pub selectors: Vec<(&'static str, String)>,
}

impl Collection {
    fn request(&self, client: &Client, extra: &[(&'static str, String)]) -> reqwest::RequestBuilder {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.selectors.iter().chain(extra));
        client.request(Method::GET, &format!("{}?{}", self.path, query.finish()))
    }

    /// The objects and the version of the list.
    pub async fn list(&self, client: &Client) -> Result<(Vec<Value>, String), ApiError> {
        let mut list = send(self.request(client, &[])).await?.object;
        let Value::Array(mut items) = list["items"].take() else { return Err(ApiError::local("not a list")) };
        for item in &mut items {
            // Built-in kinds leave these out of a list's items.
            item["kind"] = list["kind"].text().trim_end_matches("List").into();
            item["apiVersion"] = list["apiVersion"].clone();
        }
        Ok((items, list["metadata"]["resourceVersion"].text().to_owned()))
    }
}

/// Yields a whole list as one batch and then every change as its own. Starts over when a watch breaks.
pub(crate) struct Follower {
    client: Client,
    collection: Collection,
    known: std::collections::BTreeSet<String>,
    /// Where the next watch starts, when a list has been taken.
    version: Option<String>,
    stream: Option<reqwest::Response>,
    buffer: Vec<u8>,
    pub last_error: Option<ApiError>,
}

impl Follower {
    pub fn new(client: Client, collection: Collection) -> Self {
        let (known, buffer) = Default::default();
        Self { client, collection, known, version: None, stream: None, buffer, last_error: None }
    }

    pub async fn next(&mut self) -> Vec<Change> {
        loop {
            let batch = match self.version.clone() {
                None => self.relist().await,
                Some(version) => self.next_event(version).await.map(|change| vec![change]),
            };
            match batch {
                Ok(batch) => return batch,
                Err(error) => (self.version, self.stream, self.last_error) = (None, None, Some(error)),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn relist(&mut self) -> Result<Vec<Change>, ApiError> {
        let (items, version) = self.collection.list(&self.client).await?;
        let before = std::mem::replace(&mut self.known, items.iter().map(Value::key).collect());
        (self.version, self.last_error) = (Some(version), None);
        self.buffer.clear();
        let gone = before.difference(&self.known).map(|key| (key.clone(), None));
        Ok(gone.chain(items.into_iter().map(|item| (item.key(), Some(item)))).collect())
    }

    async fn next_event(&mut self, version: String) -> Result<Change, ApiError> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let query = [("watch", "true".to_owned()), ("resourceVersion", version)];
                self.stream.insert(self.collection.request(&self.client, &query).send().await?.error_for_status()?)
            }
        };
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            if self.buffer.is_empty() {
                self.buffer = stream.chunk().await?.ok_or_else(|| ApiError::local("the watch ended"))?.into();
            }
            let taken = std::io::BufRead::read_until(&mut &self.buffer[..], b'\n', &mut line);
            self.buffer.drain(..taken.map_err(ApiError::local)?);
        }
        let mut event: Value = serde_json::from_slice(&line).map_err(ApiError::local)?;
        let object = event["object"].take();
        let key = object.key();
        match event["type"].text() {
            "ADDED" | "MODIFIED" => {
                self.known.insert(key.clone());
                Ok((key, Some(object)))
            }
            "DELETED" => {
                self.known.remove(&key);
                Ok((key, None))
            }
            _ => Err(ApiError::local(object["message"].text())),
        }
    }
}

pub(crate) type Snapshot = Option<Arc<Value>>;

/// A cache of one kind, in which each reader wakes only for the object that it subscribed to.
#[derive(Clone, Default)]
pub(crate) struct Store(Arc<Mutex<BTreeMap<String, watch::Sender<Snapshot>>>>);

impl Store {
    /// Keeps the store filled from `path`, and calls `on_change` with the old and new version of each object.
    pub fn fill(
        &self,
        tasks: &Spawner,
        client: &Client,
        path: String,
        on_change: impl Fn(Snapshot, Snapshot) + Send + 'static,
    ) {
        let store = self.clone();
        let mut follower = Follower::new(client.clone(), Collection { path, selectors: Vec::new() });
        tasks.spawn(async move {
            loop {
                for (key, object) in follower.next().await {
                    let new = object.map(Arc::new);
                    on_change(store.replace(key, new.clone()), new);
                }
            }
        });
    }

    fn replace(&self, key: String, new: Snapshot) -> Snapshot {
        let mut objects = self.0.lock();
        if new.is_none() && objects.get(&key).is_some_and(watch::Sender::is_closed) {
            return objects.remove(&key)?.send_replace(None);
        }
        objects.entry(key).or_default().send_replace(new)
    }

    pub fn get(&self, key: &str) -> Snapshot {
        self.0.lock().get(key)?.borrow().clone()
    }

    pub fn all(&self) -> Vec<Arc<Value>> {
        self.0.lock().values().filter_map(|object| object.borrow().clone()).collect()
    }

    pub fn subscribe(&self, key: &str) -> watch::Receiver<Snapshot> {
        self.0.lock().entry(key.to_owned()).or_default().subscribe()
    }

    /// Resolves once the object, or its absence, passes `test`.
    pub async fn until(&self, key: &str, test: impl Fn(Option<&Value>) -> bool) {
        let _ = self.subscribe(key).wait_for(|object| test(object.as_deref())).await;
    }
}
