//! Calls to the API server, as untyped JSON and each with a deadline.

mod error;
mod memory;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, TryFutureExt, TryStreamExt};
use http::{Method, Request, Response, header};
use kube::client::ClientBuilder;
use serde_json::Value;
use tower::util::MapFutureLayer;

pub use error::ApiError;

use crate::cache::Cache;
use crate::kind::{Kind, Name};
use crate::{MANAGER, clock};
use memory::Memory;

const DEADLINE: Duration = Duration::from_secs(30);

/// The part of an object that a patch goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

type Reply = Result<String, ApiError>;

pub(crate) enum Verb<'a> {
    Get,
    Create(&'a Value),
    /// A JSON merge patch.
    Patch(Part, &'a Value),
    Delete(&'a Value),
}

/// A connection to the API server.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    memory: Option<Arc<Memory>>,
    /// The version in which each kind was last listed.
    versions: Arc<parking_lot::Mutex<HashMap<Kind, &'static str>>>,
}

impl Cluster {
    pub fn connect(mut config: kube::Config) -> Result<Self, kube::Error> {
        // Callers retry with a fresh plan, which a retry inside the client would delay by minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent = concat!("tailkeeper/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let client = ClientBuilder::try_from(config)?.with_layer(&MapFutureLayer::new(learn_the_time)).build();
        Ok(Self { client, memory: None, versions: Arc::default() })
    }

    /// A cluster whose objects are those of the cache, and are written nowhere else. Only [`Self::call`] goes out.
    pub fn in_memory(self, cache: Arc<Cache>) -> Self {
        Self { memory: Some(Arc::new(Memory::new(cache))), ..self }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The `apiVersion` in which the API server serves a kind, as far as we know.
    pub(crate) fn version(&self, kind: Kind) -> &'static str {
        self.versions.lock().get(&kind).copied().unwrap_or(kind.0.api_version)
    }

    pub(crate) fn set_version(&self, kind: Kind, version: &'static str) {
        self.versions.lock().insert(kind, version);
    }

    pub(crate) async fn send(&self, kind: Kind, name: &Name, verb: Verb<'_>) -> Reply {
        if let Some(memory) = &self.memory {
            return memory.answer(kind, name, verb);
        }
        let version = self.version(kind);
        let path = kind.path_at(version, name);
        let (method, path, body) = match verb {
            Verb::Get => return self.call(Method::GET, &path, None).await,
            Verb::Delete(options) => return self.call(Method::DELETE, &path, Some(options)).await,
            Verb::Create(object) => (Method::POST, kind.collection_at(version, &name.namespace), object),
            Verb::Patch(Part::Main, patch) => (Method::PATCH, path, patch),
            Verb::Patch(Part::Status, patch) => (Method::PATCH, path + "/status", patch),
        };
        self.call(method, &format!("{path}?fieldManager={MANAGER}"), Some(body)).await
    }

    /// All objects of a kind, straight from the API server.
    pub async fn list<T: serde::de::DeserializeOwned>(&self, kind: Kind, namespace: &str) -> Result<Vec<T>, ApiError> {
        #[derive(serde::Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let reply = self.call(Method::GET, &kind.collection(namespace), None).await?;
        Ok(serde_json::from_str::<List<T>>(&reply)?.items.unwrap_or_default())
    }

    /// Sends one request, and returns the body of the reply.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Reply {
        within_deadline(self.client.request_text(request(method, path, body)?)).await
    }

    /// Opens a watch and yields its lines.
    pub(crate) async fn lines(&self, path: &str) -> Result<impl Stream<Item = Reply> + use<>, ApiError> {
        let body = within_deadline(self.client.request_stream(request(Method::GET, path, None)?)).await?;
        Ok(body.lines().map_err(|error| ApiError::unreachable(&error)))
    }
}

/// Shows each reply to the [`clock`].
fn learn_the_time<Body, Error>(
    call: impl Future<Output = Result<Response<Body>, Error>>,
) -> impl Future<Output = Result<Response<Body>, Error>> {
    let sent = jiff::Timestamp::now();
    call.inspect_ok(move |reply| clock::observe(reply.headers(), sent))
}

async fn within_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(ApiError::Unreachable(format!("no answer within {} s", DEADLINE.as_secs()))),
    }
}

fn request(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, ApiError> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    Request::builder()
        .method(method)
        .uri(path)
        .header(header::CONTENT_TYPE, content_type)
        .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
        .map_err(|error| ApiError::refused(400, format_args!("the request cannot be built: {error}")))
}
