//! One HTTP exchange: deadlines, bounded bodies, the pause that the server asked for, and the throttle.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, DATE, RETRY_AFTER};
use http::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::{Host, Url};

use super::error::{Error, ErrorKind};
use super::throttle::{CallPermit, Throttle};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const CALL_DEADLINE: Duration = Duration::from_secs(30);
/// Each holds buffers, and a burst opens dozens.
const IDLE_CONNECTIONS: usize = 4;
/// Room for the device list of a very large tailnet.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;
/// A pause up to this long is sat out inside the call. A longer one is the caller's to schedule.
const MAX_INLINE_WAIT: Duration = Duration::from_secs(2);
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
pub(super) const MAX_WAIT: Duration = Duration::from_secs(300);

/// One finished HTTP exchange, for metrics.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// A fixed name such as `create_key`.
    pub call: &'static str,
    /// `None` when no answer came.
    pub status: Option<u16>,
}

pub(super) type Observer = Arc<dyn Fn(Observation) + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub name: &'static str,
    /// Completes "cannot …".
    pub action: &'static str,
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// When it was sent, by the server's clock. A time in it is compared with this, as our clock may be wrong.
    pub date: Timestamp,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        // The parser's own message can quote the body, which may hold a key.
        serde_json::from_slice(&self.body).map_err(|_| unusable_answer(call))
    }
}

pub(super) fn unusable_answer(call: Call) -> Error {
    let problem = "the answer is not what the Tailscale API sends; check the login server";
    Error::new(ErrorKind::Other, format!("cannot {}: {problem}", call.action))
}

#[derive(Clone)]
pub(super) struct Transport {
    http: reqwest::Client,
    base: Arc<Url>,
    paused_until: Arc<Mutex<Option<Instant>>>,
    throttle: Arc<Throttle>,
    pub observer: Option<Observer>,
    pub deadline: Duration,
}

impl Transport {
    pub fn new(base_url: &str) -> Result<Self, Error> {
        let base = parse_base(base_url)?;
        // Fails only when a provider is installed already, which serves as well.
        crate::crypto_provider().install_default().ok();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("tailkeeper/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .connect_timeout(CONNECT_DEADLINE);
        if is_loopback(&base) {
            builder = builder.no_proxy();
            if base.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        let http = builder.build().map_err(|_| {
            let fix = "install the system's CA certificates or point SSL_CERT_FILE at a bundle";
            Error::new(ErrorKind::Other, format!("cannot set up TLS for the Tailscale API; {fix}"))
        })?;
        Ok(Self {
            http,
            base: Arc::new(base),
            paused_until: Arc::default(),
            throttle: Arc::default(),
            observer: None,
            deadline: CALL_DEADLINE,
        })
    }

    pub fn base_url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub fn request(
        &self,
        call: Call,
        method: Method,
        segments: &[&str],
        query: &[(&str, &str)],
    ) -> Result<RequestBuilder, Error> {
        // URL parsing drops these silently, which would aim the call at another route.
        let vanishes = |segment: &&&str| matches!(**segment, "" | "." | "..") || segment.contains(char::is_control);
        if let Some(segment) = segments.iter().find(vanishes) {
            return Err(Error::new(ErrorKind::Other, format!("cannot {}: {segment:?} is no name", call.action)));
        }
        let mut url = Url::clone(&self.base);
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v2"]).extend(segments);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(self.http.request(method, url).header(ACCEPT, "application/json").timeout(self.deadline))
    }

    /// Sends the request. It is repeated, once, only after a 429, which says that the server did nothing.
    pub async fn send(&self, call: Call, request: RequestBuilder) -> Result<Reply, Error> {
        let retry = request.try_clone();
        let reply = self.exchange(call, request, self.permit(call).await?).await?;
        if reply.status == StatusCode::TOO_MANY_REQUESTS
            && let Some(retry) = retry
        {
            return self.send_once(call, retry, self.permit(call).await?).await;
        }
        self.unless_limited(call, reply)
    }

    /// Sends the request now, and never again.
    pub async fn send_once(&self, call: Call, request: RequestBuilder, permit: CallPermit) -> Result<Reply, Error> {
        self.unless_limited(call, self.exchange(call, request, permit).await?)
    }

    fn unless_limited(&self, call: Call, reply: Reply) -> Result<Reply, Error> {
        match (reply.status, self.pause()) {
            (StatusCode::TOO_MANY_REQUESTS, wait) | (StatusCode::SERVICE_UNAVAILABLE, wait @ Some(_)) => {
                Err(Error::rate_limited(call.action, wait.unwrap_or(DEFAULT_WAIT)))
            }
            _ => Ok(reply),
        }
    }

    fn pause(&self) -> Option<Duration> {
        self.paused_until.lock().and_then(|until| until.checked_duration_since(Instant::now()))
    }

    /// Waits until a call may go out.
    pub async fn permit(&self, call: Call) -> Result<CallPermit, Error> {
        match self.pause() {
            Some(wait) if wait > MAX_INLINE_WAIT => return Err(Error::rate_limited(call.action, wait)),
            Some(wait) => tokio::time::sleep(wait).await,
            None => {}
        }
        Ok(self.throttle.acquire().await)
    }

    async fn exchange(&self, call: Call, request: RequestBuilder, permit: CallPermit) -> Result<Reply, Error> {
        let reply = self.receive(call, request).await;
        // Other refusals are one object's fault, and must not slow the others down.
        let is_failure = |reply: &Reply| matches!(reply.status.as_u16(), 401 | 408 | 429 | 500 | 502..);
        match &reply {
            Ok(reply) if !is_failure(reply) => self.throttle.record_success(permit),
            _ => self.throttle.record_failure(permit),
        }
        if let Some(observer) = &self.observer {
            let status = reply.as_ref().ok().map(|reply| reply.status.as_u16());
            observer(Observation { call: call.name, status });
        }
        reply
    }

    async fn receive(&self, call: Call, request: RequestBuilder) -> Result<Reply, Error> {
        let network = |error| Error::network(call.action, self.base_url(), &error);
        let mut response = request.send().await.map_err(network)?;
        let status = response.status();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let date = header(DATE).and_then(parse_date).unwrap_or_else(Timestamp::now);
        let asked = header(RETRY_AFTER).and_then(|text| retry_after(text, date));
        let wait = match status {
            StatusCode::TOO_MANY_REQUESTS => asked.or(Some(DEFAULT_WAIT)),
            StatusCode::SERVICE_UNAVAILABLE => asked,
            _ => None,
        };
        if let Some(wait) = wait {
            let mut until = self.paused_until.lock();
            *until = (*until).max(Some(Instant::now() + wait));
        }

        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(network)? {
            body.extend_from_slice(&chunk);
            if !status.is_success() && body.len() > MAX_ERROR_BYTES {
                break;
            }
            if body.len() > MAX_BODY_BYTES {
                let message = format!("cannot {}: the answer exceeds {} MiB", call.action, MAX_BODY_BYTES >> 20);
                return Err(Error::new(ErrorKind::Other, message));
            }
        }
        Ok(Reply { status, body, date })
    }
}

fn parse_base(text: &str) -> Result<Url, Error> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    // The text is not quoted back, as it may hold a password.
    Url::parse(text.trim().trim_end_matches('/')).ok().filter(plain).ok_or_else(|| {
        let form = "https://HOST[:PORT][/PATH], with no user, password or query";
        Error::new(ErrorKind::Other, format!("the login server is not a usable URL; write it as {form}"))
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
pub(super) fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let wait = match header.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => parse_date(header)?.duration_since(now).try_into().unwrap_or_default(),
    };
    Some(wait.min(MAX_WAIT))
}

fn parse_date(header: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()
}
