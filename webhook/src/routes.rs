//! The two HTTP routes, and the limits on a request's body.
//!
//! tower's timeout would also cut a verdict short, and its concurrency limit would give a turn to a client that only
//! announces a large body, so those two limits are ours.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request as HttpRequest, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::request::{MAX_BODY_BYTES, Refusal, Request};
use crate::{Admission, Endpoint, Observation, Outcome, admission::Decision, reply};

const MAX_HEADER_BYTES: usize = 32 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(4);
/// Bodies above this size take turns, which bounds memory and keeps them out of the way of ordinary ones.
const LARGE_BODY_BYTES: usize = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;

struct Route {
    endpoint: Endpoint,
    admission: Arc<Admission>,
    large_bodies: Arc<Semaphore>,
}

pub fn router(admission: Admission) -> Router {
    let (admission, large_bodies) = (Arc::new(admission), Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE)));
    let route = |endpoint| {
        let route = Arc::new(Route { endpoint, admission: admission.clone(), large_bodies: large_bodies.clone() });
        post(answer).with_state(route)
    };
    Router::new().route("/validate", route(Endpoint::Validate)).route("/mutate", route(Endpoint::Mutate))
}

async fn answer(State(route): State<Arc<Route>>, request: HttpRequest) -> Response {
    let (started, endpoint) = (Instant::now(), route.endpoint);
    let reviewed = review(route.clone(), request).await;
    let (kind, outcome, findings) = match &reviewed {
        Ok((decision, _)) => (decision.kind, decision.outcome(), &decision.findings[..]),
        Err(_) => (None, Outcome::Refused, &[][..]),
    };
    route.admission.host.observe(&Observation { endpoint, kind, outcome, findings, latency: started.elapsed() });
    let json = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    reviewed.map(|(_, reply)| (json, Body::from(reply))).into_response()
}

async fn review(route: Arc<Route>, request: HttpRequest) -> Result<(Decision, Vec<u8>), Refusal> {
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    // hyper's limit is on its buffer, which can grow beyond it.
    if request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > MAX_HEADER_BYTES
    {
        return Err(Refusal::HeadersTooLarge);
    }
    if !is_json(request.headers()) {
        return Err(Refusal::ContentType);
    }
    let reading = read(request.into_body(), &route.large_bodies);
    let (body, turn) = tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| Refusal::Stalled)??;
    let is_large = turn.is_some();
    let decide = move || {
        let (_turn, request) = (turn, Request::parse(&body)?);
        let decision = route.admission.decide(route.endpoint, &request);
        let reply = reply::encode(&request, &decision).map_err(|_| Refusal::Aborted)?;
        Ok((decision, reply))
    };
    if is_large { tokio::task::spawn_blocking(decide).await.map_err(|_| Refusal::Aborted)? } else { decide() }
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

/// A large body comes with its turn.
async fn read(body: Body, large: &Arc<Semaphore>) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Refusal> {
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
