//! Calls to the API server, as untyped JSON and each with a deadline.

mod error;
mod kind;

use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, TryStreamExt};
use http::{Method, Request, header};
use serde_json::Value;

pub use error::Error;
pub use kind::{Kind, Name, Reach};

/// The field manager of every write.
pub const MANAGER: &str = "tailkeeper";

const DEADLINE: Duration = Duration::from_secs(30);

/// The part of an object that a patch goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// Each call under way holds a weak reference.
    calls: Arc<()>,
}

impl Cluster {
    pub fn connect(mut config: kube::Config) -> Result<Self, kube::Error> {
        // Callers retry with a fresh plan, which a retry inside the client would delay by minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent = concat!("tailkeeper/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        Ok(Self { client: config.try_into()?, calls: Arc::default() })
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Whether a call is waiting for its reply.
    pub fn is_busy(&self) -> bool {
        Arc::weak_count(&self.calls) > 0
    }

    pub async fn get(&self, kind: Kind, name: &Name) -> Result<Option<String>, Error> {
        match self.call(Method::GET, &path(kind, name), None).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn create(&self, kind: Kind, namespace: &str, object: &Value) -> Result<String, Error> {
        self.call(Method::POST, &format!("{}?fieldManager={MANAGER}", kind.collection(namespace)), Some(object)).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, kind: Kind, name: &Name, part: Part, patch: &Value) -> Result<String, Error> {
        let suffix = if part == Part::Status { "/status" } else { "" };
        self.call(Method::PATCH, &format!("{}{suffix}?fieldManager={MANAGER}", path(kind, name)), Some(patch)).await
    }

    pub async fn delete(&self, kind: Kind, name: &Name, options: &Value) -> Result<String, Error> {
        self.call(Method::DELETE, &path(kind, name), Some(options)).await
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<String, Error> {
        let _under_way = Arc::downgrade(&self.calls);
        within_deadline(self.client.request_text(request(method, path, body)?)).await
    }

    /// Opens a watch and yields its lines.
    pub async fn lines(&self, path: &str) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let body = within_deadline(self.client.request_stream(request(Method::GET, path, None)?)).await?;
        Ok(body.lines().map_err(|error| Error::unreachable(&error)))
    }
}

async fn within_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(Error::Unreachable(format!("no answer within {} s", DEADLINE.as_secs()))),
    }
}

fn request(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, Error> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    Request::builder()
        .method(method)
        .uri(path)
        .header(header::CONTENT_TYPE, content_type)
        .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
        .map_err(|error| Error::Refused { code: 400, message: format!("the request cannot be built: {error}") })
}

pub fn path(kind: Kind, name: &Name) -> String {
    format!("{}/{}", kind.collection(&name.namespace), escaped(&name.name))
}

/// Text made safe for a path segment or a query value.
pub fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
