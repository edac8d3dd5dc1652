//! Reading, writing and waiting on objects as the cluster's administrator.

mod client;
mod watch;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    NAMESPACE, ObjectExt, patience,
    runtime::{Tasks, block_on, patiently},
};
pub use client::{ApiError, Reply};
pub(crate) use client::{Client, JSON};
use watch::{Collection, Follower};
pub(crate) use watch::{Snapshot, Store};

/// A kind is named as in a manifest (`ProxyGroup`) or by its plural. An object is named `namespace/name`; a bare name
/// is cluster-scoped or in the operator's namespace.
pub struct Cluster {
    client: Client,
    resources: Mutex<Vec<Resource>>,
}

/// Keeps [`Cluster::follow`] going until it is dropped.
#[must_use = "the watch ends when this is dropped"]
pub struct Following {
    _tasks: Tasks,
}

#[derive(Clone)]
struct Resource {
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Resource {
    fn collection_path(&self, namespace: Option<&str>) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map(|namespace| format!("/namespaces/{namespace}"));
        format!("/{root}/{}{}/{}", self.api_version, scope.unwrap_or_default(), self.plural)
    }
}

impl Cluster {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, resources: Mutex::default() }
    }

    /// The API server's own address.
    pub fn url(&self) -> &str {
        &self.client.url
    }

    /// Any request. A PATCH is a JSON merge patch, or a JSON patch if the body is an array.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Reply, ApiError> {
        let method: Method = method.parse().map_err(ApiError::local)?;
        let content_type = match (&method, body) {
            (_, Value::Null) => return block_on(client::send(self.client.request(method, path))),
            (&Method::PATCH, Value::Array(_)) => "application/json-patch+json",
            (&Method::PATCH, _) => client::MERGE_PATCH,
            _ => JSON,
        };
        block_on(self.client.write(method, path, content_type, body))
    }

    /// The URL path of an object.
    pub fn path(&self, kind: &str, name: &str) -> Result<String, ApiError> {
        let (namespace, name) = split(name);
        Ok(format!("{}/{name}", self.resource(kind, None)?.collection_path(Some(namespace))))
    }

    /// Applies `object` on the server, taking over any field. As with kubectl, the default namespace is `default`.
    pub fn apply(&self, object: &Value) -> Result<Reply, ApiError> {
        self.apply_with(object, "")
    }

    /// What [`Self::apply`] would answer.
    pub fn dry_run(&self, object: &Value) -> Result<Reply, ApiError> {
        self.apply_with(object, "&dryRun=All")
    }

    fn apply_with(&self, object: &Value, options: &str) -> Result<Reply, ApiError> {
        let path = format!("{}/{}?fieldManager=sandbox&force=true{options}", self.home(object)?, object.name());
        block_on(self.client.write(Method::PATCH, &path, "application/apply-patch+yaml", object))
    }

    pub fn create(&self, object: &Value) -> Result<Reply, ApiError> {
        self.request("POST", &self.home(object)?, object)
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Option<Value>, ApiError> {
        found(block_on(self.client.get(&self.path(kind, name)?)))
    }

    /// The objects, in any namespace, that match a label selector. An empty one matches all.
    pub fn list(&self, kind: &str, labels: &str) -> Result<Vec<Value>, ApiError> {
        Ok(block_on(self.labelled(kind, labels)?.list(&self.client))?.0)
    }

    /// A JSON merge patch, or a JSON patch if `patch` is an array.
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Reply, ApiError> {
        self.request("PATCH", &self.path(kind, name)?, patch)
    }

    pub fn patch_status(&self, kind: &str, name: &str, status: &Value) -> Result<Reply, ApiError> {
        self.request("PATCH", &format!("{}/status", self.path(kind, name)?), &json!({"status": status}))
    }

    /// Asks for deletion without waiting for it, and tells whether the object existed.
    pub fn delete(&self, kind: &str, name: &str) -> Result<bool, ApiError> {
        Ok(found(self.request("DELETE", &self.path(kind, name)?, &Value::Null))?.is_some())
    }

    /// Waits until the object, or its absence, passes `test`, which sees every version from now on.
    pub fn wait(&self, kind: &str, name: &str, test: &mut dyn FnMut(Option<&Value>) -> bool) -> Result<Option<Value>> {
        let (namespace, name) = split(name);
        let collection = Collection {
            path: self.resource(kind, None)?.collection_path(Some(namespace)),
            selectors: vec![("fieldSelector", format!("metadata.name={name}"))],
        };
        Ok(self.wait_on(collection, &mut |objects| test(objects.first()))?.pop())
    }

    /// Waits until the objects that match a label selector, sorted by namespace and name, pass `test`.
    pub fn wait_list(&self, kind: &str, labels: &str, test: &mut dyn FnMut(&[Value]) -> bool) -> Result<Vec<Value>> {
        self.wait_on(self.labelled(kind, labels)?, test)
    }

    fn wait_on(&self, collection: Collection, test: &mut dyn FnMut(&[Value]) -> bool) -> Result<Vec<Value>> {
        let mut follower = Follower::new(self.client.clone(), collection);
        let (mut keys, mut objects) = (Vec::new(), Vec::new());
        let passed = patiently(async {
            loop {
                for (key, object) in follower.next().await {
                    match (keys.binary_search(&key), object) {
                        (Ok(at), Some(object)) => objects[at] = object,
                        (Ok(at), None) => drop((keys.remove(at), objects.remove(at))),
                        (Err(at), Some(object)) => {
                            keys.insert(at, key);
                            objects.insert(at, object);
                        }
                        (Err(_), None) => {}
                    }
                }
                if test(&objects) {
                    return;
                }
            }
        });
        match (passed, follower.last_error) {
            (Some(()), _) => Ok(objects),
            (None, Some(error)) => Err(anyhow!("gave up after {:?}: {error}", patience())),
            (None, None) => Err(anyhow!("gave up after {:?}. Last seen: {}", patience(), describe(&objects))),
        }
    }

    /// Calls `on_change` with the key and content of each object that matches a label selector, then with every later
    /// version as it arrives, and with `None` for a deletion.
    pub fn follow(
        &self,
        kind: &str,
        labels: &str,
        mut on_change: impl FnMut(String, Option<Value>) + Send + 'static,
    ) -> Result<Following> {
        let mut follower = Follower::new(self.client.clone(), self.labelled(kind, labels)?);
        let listed = patiently(follower.next()).ok_or_else(|| anyhow!("could not list {kind}"))?;
        listed.into_iter().for_each(|(key, object)| on_change(key, object));
        let tasks = Tasks::default();
        tasks.spawn(async move {
            loop {
                follower.next().await.into_iter().for_each(|(key, object)| on_change(key, object));
            }
        });
        Ok(Following { _tasks: tasks })
    }

    /// Records every version of the objects that match a label selector while `action` runs. Each entry is the whole
    /// set after one change; the first is the set before `action`.
    pub fn history(&self, kind: &str, labels: &str, action: impl FnOnce()) -> Result<Vec<Vec<Value>>> {
        let collection = self.labelled(kind, labels)?;
        let mut follower = Follower::new(self.client.clone(), collection.clone());
        let mut batch = patiently(follower.next()).ok_or_else(|| anyhow!("could not list {kind}"))?;
        let (sender, mut batches) = tokio::sync::mpsc::unbounded_channel();
        let tasks = Tasks::default();
        tasks.spawn(async move { while sender.send(follower.next().await).is_ok() {} });
        action();

        let (mut current, mut history) = (BTreeMap::new(), Vec::new());
        let mut last = block_on(collection.list(&self.client))?.0;
        last.sort_by_key(Value::key);
        loop {
            for (key, object) in batch {
                match object {
                    Some(object) => current.insert(key, object),
                    None => current.remove(&key),
                };
            }
            history.push(current.values().cloned().collect());
            batch = match batches.try_recv() {
                Ok(batch) => batch,
                Err(_) if history.contains(&last) => return Ok(history),
                Err(_) => patiently(batches.recv()).flatten().ok_or_else(|| anyhow!("the watch of {kind} stalled"))?,
            };
        }
    }

    pub fn install_crds(&self, definitions: &[Value]) -> Result<()> {
        definitions.iter().try_for_each(|definition| self.create(definition).map(drop))?;
        self.await_crds(definitions)
    }

    /// Waits until discovery, which clients and controllers go by, lists the kind of each CRD among `objects`.
    pub(crate) fn await_crds(&self, objects: &[Value]) -> Result<()> {
        let mut definitions = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        definitions.try_for_each(|definition| self.await_resource(definition["spec"]["names"]["kind"].text(), None))
    }

    pub fn await_version(&self, kind: &str, api_version: &str) -> Result<()> {
        self.await_resource(kind, Some(api_version))
    }

    fn await_resource(&self, kind: &str, api_version: Option<&str>) -> Result<()> {
        let deadline = std::time::Instant::now() + patience();
        while let Err(error) = self.resource(kind, api_version) {
            anyhow::ensure!(std::time::Instant::now() < deadline, error);
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
        Ok(())
    }

    fn labelled(&self, kind: &str, labels: &str) -> Result<Collection, ApiError> {
        let path = self.resource(kind, None)?.collection_path(None);
        Ok(Collection { path, selectors: vec![("labelSelector", labels.to_owned())] })
    }

    /// The path of the collection that `object` belongs in.
    fn home(&self, object: &Value) -> Result<String, ApiError> {
        let resource = self.resource(object["kind"].text(), Some(object["apiVersion"].text()))?;
        Ok(resource.collection_path(Some(object["metadata"]["namespace"].as_str().unwrap_or("default"))))
    }

    fn resource(&self, kind: &str, api_version: Option<&str>) -> Result<Resource, ApiError> {
        let wanted = |resource: &&Resource| {
            (resource.kind.eq_ignore_ascii_case(kind) || resource.plural == kind)
                && api_version.is_none_or(|version| version == resource.api_version)
        };
        let mut resources = self.resources.lock();
        if resources.iter().find(wanted).is_none() {
            *resources = block_on(discover(&self.client))?;
        }
        let unknown =
            || ApiError::local(format_args!("the cluster serves no {} {kind}", api_version.unwrap_or("kind")));
        resources.iter().find(wanted).cloned().ok_or_else(unknown)
    }
}

async fn discover(client: &Client) -> Result<Vec<Resource>, ApiError> {
    let mut resources = Vec::new();
    for root in ["/api", "/apis"] {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let groups = client::send(client.request(Method::GET, root).header(http::header::ACCEPT, accept)).await?.object;
        for group in groups["items"].items() {
            for version in group["versions"].items() {
                let api_version = format!("{}/{}", group.name(), version["version"].text());
                resources.extend(version["resources"].items().iter().map(|resource| Resource {
                    api_version: api_version.trim_start_matches('/').to_owned(),
                    kind: resource["responseKind"]["kind"].text().to_owned(),
                    plural: resource["resource"].text().to_owned(),
                    namespaced: resource["scope"] == "Namespaced",
                }));
            }
        }
    }
    Ok(resources)
}

fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((NAMESPACE, name))
}

fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

/// The first few objects, for a failure message, with their data decoded.
fn describe(objects: &[Value]) -> String {
    let mut text = format!("{} object(s)", objects.len());
    for object in objects.iter().take(4) {
        let mut shown = object.clone();
        shown["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        for field in ["data", "binaryData"] {
            for (key, value) in shown.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                *value = object.data(key).into();
            }
        }
        text += &format!("\n---\n{}", serde_saphyr::to_string(&shown).unwrap_or_else(|_| shown.to_string()));
    }
    text
}
