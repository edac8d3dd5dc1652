//! The two HTTP routes, and the limits on a request's body.
//!
//! They sit right on hyper, as a router and its layers took a tenth of a review's time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{ALLOW, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::request::{MAX_BODY_BYTES, Refusal};
use crate::{Admission, Endpoint, Observation, Outcome, admission::Decision};

const MAX_HEADER_BYTES: usize = 32 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(4);
/// Bodies above this size take turns, which bounds memory and keeps them out of the way of ordinary ones.
const LARGE_BODY_BYTES: usize = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Full<Bytes>>;

pub struct Routes {
    admission: Arc<Admission>,
    large_bodies: Arc<Semaphore>,
}

impl Routes {
    pub fn new(admission: Admission) -> Self {
        Self { admission: admission.into(), large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE).into() }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let endpoint = match request.uri().path() {
            "/validate" => Endpoint::Validate,
            "/mutate" => Endpoint::Mutate,
            _ => return response(StatusCode::NOT_FOUND, [], ""),
        };
        if request.method() != Method::POST {
            return response(StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")], "");
        }
        let started = Instant::now();
        let reviewed = self.review(endpoint, request).await;
        let (kind, outcome, findings) = match &reviewed {
            Ok((decision, _)) => (decision.kind, decision.outcome(), &decision.findings[..]),
            Err(_) => (None, Outcome::Refused, &[][..]),
        };
        self.admission.host.observe(&Observation { endpoint, kind, outcome, findings, latency: started.elapsed() });
        match reviewed {
            Ok((_, reply)) => response(StatusCode::OK, [(CONTENT_TYPE, "application/json")], reply),
            Err(refusal) => {
                tracing::debug!(%refusal, "refused an admission request");
                let headers = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (CONNECTION, "close")];
                response(refusal.status(), headers, format!("{refusal}\n"))
            }
        }
    }

    async fn review(&self, endpoint: Endpoint, request: Request) -> Result<(Decision, Vec<u8>), Refusal> {
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(Refusal::TooLarge);
        }
        // hyper's limit is on its buffer, which can grow beyond it.
        if request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
            > MAX_HEADER_BYTES
        {
            return Err(Refusal::HeadersTooLarge);
        }
        if !is_json(request.headers()) {
            return Err(Refusal::ContentType);
        }
        let reading = read(request.into_body(), &self.large_bodies);
        let (body, turn) = tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| Refusal::Stalled)??;
        let Some(turn) = turn else { return self.admission.decide(endpoint, &body) };
        let admission = self.admission.clone();
        let decide = move || {
            let _turn = turn;
            admission.decide(endpoint, &body)
        };
        tokio::task::spawn_blocking(decide).await.map_err(|_| Refusal::Aborted)?
    }
}

fn response<const N: usize>(
    status: StatusCode,
    headers: [(HeaderName, &'static str); N],
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

/// A large body comes with its turn.
async fn read(body: Incoming, large: &Arc<Semaphore>) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Refusal> {
    let (mut body, mut bytes, mut turn) = (Limited::new(body, MAX_BODY_BYTES), Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let chunk = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) if error.is::<LengthLimitError>() => return Err(Refusal::TooLarge),
            Err(_) => return Err(Refusal::Truncated),
        };
        if bytes.len() + chunk.len() > LARGE_BODY_BYTES && turn.is_none() {
            turn = Some(large.clone().acquire_owned().await.map_err(|_| Refusal::Aborted)?);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, turn))
}
