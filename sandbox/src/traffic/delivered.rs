//! What a replica's lists and watches have told it, so that a test can wait for the events that are still on their way.

use std::collections::HashMap;

use anyhow::{Context, Result};
use http::{Method, header::ACCEPT};
use serde::Deserialize;
use tokio::sync::watch;

use super::{Call, Watches};
use crate::{
    cluster::Client,
    patience,
    server::{form_pairs, lookup},
};

const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Default)]
pub(crate) struct Delivered(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// By the URL that lists them.
    collections: HashMap<String, Collection>,
    /// The name in each event and list item so far.
    names: Vec<String>,
}

#[derive(Default)]
struct Collection {
    resource: String,
    /// The highest resource version so far.
    version: u64,
    /// The resource version of each object, by UID.
    objects: HashMap<String, u64>,
    /// The objects of each list since the last watch began, by the list's resource version.
    lists: HashMap<u64, HashMap<String, u64>>,
    open_watches: usize,
    /// The number of the last watch. An earlier one may linger after its process was killed.
    last_watch: usize,
    /// The last watch was not ended by the replica, which will therefore open another.
    is_interrupted: bool,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Option<Vec<Object>>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: String,
}

impl Metadata {
    fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }
}

impl Collection {
    /// Whether every change that led to `list` has been delivered.
    fn has_reached(&self, list: &List) -> bool {
        let items = || list.items.iter().flatten().map(|item| &item.metadata);
        let is_gone = |uid: &str, version: u64| version <= list.metadata.version() && items().all(|it| it.uid != uid);
        items().all(|item| item.version() <= self.version)
            && !self.objects.iter().any(|(uid, version)| is_gone(uid, *version))
    }

    /// A leader renews its Lease even at rest.
    fn is_followed(&self) -> bool {
        (self.open_watches > 0 || self.is_interrupted) && self.resource != "leases"
    }
}

impl Delivered {
    /// The number of objects so far, to pass to [`Self::names_since`] later.
    pub fn mark(&self) -> usize {
        self.0.borrow().names.len()
    }

    pub fn names_since(&self, mark: usize) -> Vec<String> {
        self.0.borrow().names[mark..].to_vec()
    }

    /// Lists what the replica follows, and resolves once it has been sent all that. Paused watches are left out.
    pub(super) async fn catch_up(&self, client: &Client, watches: &Watches) -> Result<()> {
        let is_due = |it: &Collection| it.is_followed() && !watches.is_paused(&it.resource);
        let urls: Vec<_> =
            self.0.borrow().collections.iter().filter(|(_, it)| is_due(it)).map(|(url, _)| url.clone()).collect();
        let waits = urls.iter().map(async |url| {
            let response = client.request(Method::GET, url).header(ACCEPT, ONLY_METADATA).send().await?;
            // Its CRD has been removed.
            if response.status() == 404 {
                return Ok(());
            }
            let (list, mut state) = (response.error_for_status()?.json().await?, self.0.subscribe());
            let is_done = |it: &Collection| !it.is_followed() || it.has_reached(&list);
            let done = tokio::time::timeout(patience(), state.wait_for(|now| is_done(&now.collections[url]))).await;
            done.map(drop).with_context(|| format!("the watch of {url} stays behind"))
        });
        futures::future::try_join_all(waits).await.map(drop)
    }

    /// Notes one page of a list. It counts only if a watch goes on from it, as a replica also lists for other reasons.
    pub(super) fn list(&self, call: &Call, body: &[u8]) {
        let Ok(List { metadata: page, items }) = serde_json::from_slice(body) else { return };
        self.edit(call, |collection, names| {
            let objects = collection.lists.entry(page.version()).or_default();
            for Object { metadata } in items.into_iter().flatten() {
                objects.insert(metadata.uid.clone(), metadata.version());
                names.push(metadata.name);
            }
        });
    }

    pub(super) fn watch(&self, call: &Call) -> Deliveries {
        let from = lookup(&query(call), "resourceVersion").and_then(|version| version.parse().ok()).unwrap_or(0);
        let mut number = 0;
        self.edit(call, |it, _| {
            if let Some(objects) = std::mem::take(&mut it.lists).remove(&from) {
                (it.objects, it.version) = (objects, from);
            }
            number = it.last_watch + 1;
            (it.open_watches, it.last_watch, it.is_interrupted) = (it.open_watches + 1, number, false);
        });
        Deliveries { to: self.clone(), call: call.clone(), number }
    }

    fn edit(&self, call: &Call, change: impl FnOnce(&mut Collection, &mut Vec<String>)) {
        let selectors = query(call).into_iter().filter(|(key, value)| key.ends_with("Selector") && !value.is_empty());
        let selectors = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(selectors).finish();
        let url = format!("{}?{selectors}", call.uri.split('?').next().unwrap_or_default());
        self.0.send_modify(|State { collections, names }| {
            let new = || Collection { resource: call.resource.clone(), ..Collection::default() };
            change(collections.entry(url).or_insert_with(new), names);
        });
    }
}

fn query(call: &Call) -> Vec<(String, String)> {
    form_pairs(call.uri.split_once('?').unwrap_or_default().1.as_bytes())
}

/// Notes what one watch delivers, until it is dropped.
pub(super) struct Deliveries {
    to: Delivered,
    call: Call,
    number: usize,
}

impl Deliveries {
    pub fn events(&self, lines: &[u8]) {
        for Event { r#type, object } in serde_json::Deserializer::from_slice(lines).into_iter().map_while(Result::ok) {
            let (version, Metadata { name, uid, .. }) = (object.metadata.version(), object.metadata);
            self.to.edit(&self.call, |collection, names| {
                if collection.last_watch != self.number {
                    return;
                }
                collection.version = collection.version.max(version);
                match r#type.as_str() {
                    "ADDED" | "MODIFIED" => drop(collection.objects.insert(uid, version)),
                    "DELETED" => drop(collection.objects.remove(&uid)),
                    other => return collection.is_interrupted |= other == "ERROR",
                }
                names.extend(collection.is_followed().then_some(name));
            });
        }
    }

    pub fn interrupt(self) {
        self.to.edit(&self.call, |collection, _| collection.is_interrupted = true);
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        self.to.edit(&self.call, |collection, _| collection.open_watches -= 1);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neither_a_list_beside_the_watch_nor_a_dead_watch_undoes_what_was_delivered() {
        let call = |query: &str| {
            let request = http::Request::get(format!("/api/v1/secrets?{query}")).body(bytes::Bytes::new());
            super::super::api_proxy::classify("replica", &request.unwrap())
        };
        let secret = json!({"metadata": {"name": "a", "uid": "1", "resourceVersion": "4"}});
        let list = json!({"metadata": {"resourceVersion": "5"}, "items": [secret]}).to_string();
        let event = |kind: &str| json!({"type": kind, "object": secret}).to_string();
        let emptied = serde_json::from_value(json!({"metadata": {"resourceVersion": "6"}})).unwrap();
        let delivered = Delivered::default();
        let has_caught_up = || delivered.0.borrow().collections["/api/v1/secrets?"].has_reached(&emptied);

        let dead = delivered.watch(&call("watch=true&resourceVersion=1"));
        delivered.list(&call(""), list.as_bytes());
        let live = delivered.watch(&call("watch=true&resourceVersion=5"));
        assert!(!has_caught_up());
        live.events(event("DELETED").as_bytes());
        delivered.list(&call(""), list.as_bytes());
        dead.events(event("MODIFIED").as_bytes());
        assert!(has_caught_up());
    }
}
