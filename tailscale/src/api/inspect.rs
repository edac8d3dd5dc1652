//! Calls that show the API's answers as they come, so that they can be compared with what the other calls assume.
//!
//! The reads work on any tailnet. Minting a key is guarded like every other write.

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, DATE};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Host;

use super::client::{Client, Route};
use super::devices::DEVICES;
use super::error::{Error, ErrorKind};
use super::keys::KEYS;
use super::scopes::Scope;
use super::transport::Call;
use super::types::{KeyId, key_description};

/// How long a trial key lasts if it cannot be revoked.
pub const TRIAL_KEY_SECONDS: u32 = 300;

const INSPECT: Call = Call { name: "inspect", action: "read from the tailnet" };
const CREATE_TRIAL_KEY: &Route = &Route::new(Method::POST, "create_key", "create an auth key", Scope::AuthKeys);

/// An answer of any status. It can hold names and addresses, so it has no `Debug`.
pub struct RawAnswer {
    pub status: u16,
    /// `Null` if it is not JSON.
    pub body: Value,
    /// The length of the body in bytes, once decompressed.
    pub size: usize,
}

/// What the headers of an answer show.
pub struct AnswerHeaders {
    pub has_date: bool,
    pub is_gzipped: bool,
}

impl Client {
    /// Sends a GET for a path below `/api/v2`. A server error is a failure, and any other status an answer.
    pub async fn inspect(&self, path: &[&str], query: &[(&str, &str)]) -> Result<RawAnswer, Error> {
        let token = self.tokens.get(&self.transport, None).await?;
        let request = self.transport.request(INSPECT, Method::GET, path, query)?.bearer_auth(&token.bearer);
        let reply = self.transport.send(INSPECT, request).await?;
        if reply.status.is_server_error() && reply.status != StatusCode::NOT_IMPLEMENTED {
            return Err(Error::unexpected(INSPECT.action, reply.status, ""));
        }
        let body = serde_json::from_slice(&reply.body).unwrap_or_default();
        Ok(RawAnswer { status: reply.status.as_u16(), body, size: reply.body.len() })
    }

    /// Asks for the list of devices with gzip, and reads only the headers of the answer.
    pub async fn inspect_headers(&self) -> Result<AnswerHeaders, Error> {
        let network = |error| Error::network(INSPECT.action, self.base_url(), &error);
        let token = self.tokens.get(&self.transport, None).await?;
        let request = self.transport.request(INSPECT, Method::GET, DEVICES, &[("fields", "all")])?;
        let request = request.bearer_auth(&token.bearer).header(ACCEPT_ENCODING, "gzip").build().map_err(network)?;

        let response = client_without_decompression(request.url())?.execute(request).await.map_err(network)?;
        let headers = response.headers();
        Ok(AnswerHeaders {
            has_date: headers.contains_key(DATE),
            is_gzipped: headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip"),
        })
    }

    /// Mints a key as for a proxy, but with a short life, to learn whether these tags are permitted. The key itself is
    /// never read. After an [`ErrorKind::Transient`] error it may exist.
    pub async fn create_trial_key(&self, tags: &[String], description: &str) -> Result<KeyId, Error> {
        #[derive(Deserialize)]
        struct Created {
            id: KeyId,
        }
        let create = json!({ "reusable": false, "ephemeral": false, "tags": tags, "preauthorized": true });
        let body = json!({
            "capabilities": { "devices": { "create": create } },
            "expirySeconds": TRIAL_KEY_SECONDS,
            "description": key_description(description),
        });
        let reply = self.require(CREATE_TRIAL_KEY, KEYS, Some(&body)).await?;
        Ok(reply.json::<Created>(CREATE_TRIAL_KEY.call)?.id)
    }
}

/// A client that decompresses an answer also removes its `Content-Encoding`.
fn client_without_decompression(url: &url::Url) -> Result<reqwest::Client, Error> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("tailkeeper/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_gzip();
    let is_loopback = match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    };
    if is_loopback {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build().map_err(|_| Error::new(ErrorKind::Other, "cannot set up TLS for the Tailscale API"))
}
