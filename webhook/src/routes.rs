//! The two HTTP routes, and the limits on a request's body.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{Request as HttpRequest, State},
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponse, Response},
    routing::post,
};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    Admission, Endpoint, Observation, Outcome,
    admission::Decision,
    reply,
    request::{MAX_BODY_BYTES, Refusal, Request},
};

const BODY_TIMEOUT: Duration = Duration::from_secs(4);
/// Bodies above this size take turns, which bounds memory and keeps them out of the way of ordinary ones.
const LARGE_BODY_BYTES: usize = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;

struct Routes {
    admission: Admission,
    large_bodies: Arc<Semaphore>,
}

pub fn router(admission: Admission) -> Router {
    let route = |endpoint| post(move |State(routes), request| answer(routes, endpoint, request));
    Router::new()
        .route("/validate", route(Endpoint::Validate))
        .route("/mutate", route(Endpoint::Mutate))
        .with_state(Arc::new(Routes { admission, large_bodies: Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE)) }))
}

async fn answer(routes: Arc<Routes>, endpoint: Endpoint, request: HttpRequest) -> Response {
    let started = Instant::now();
    let (response, outcome, decision) = match review(&routes, endpoint, request).await {
        Ok((reply, decision)) => {
            let json = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
            ((json, Body::from(reply)).into_response(), decision.outcome(), decision)
        }
        Err(refusal) => {
            tracing::debug!(%refusal, "refused an admission request");
            let response = (refusal.status(), [(header::CONNECTION, "close")], format!("{refusal}\n"));
            (response.into_response(), Outcome::Refused, Decision::default())
        }
    };
    let (kind, findings) = (decision.kind, &decision.findings);
    routes.admission.host.observe(&Observation { endpoint, kind, outcome, findings, latency: started.elapsed() });
    response
}

async fn review(
    routes: &Arc<Routes>,
    endpoint: Endpoint,
    request: HttpRequest,
) -> Result<(Vec<u8>, Decision), Refusal> {
    if !is_json(request.headers()) {
        return Err(Refusal::ContentType);
    }
    let reading = read(request.into_body(), &routes.large_bodies);
    let (body, turn) = tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| Refusal::Stalled)??;
    let (routes, is_large) = (routes.clone(), turn.is_some());
    let decide = move || {
        let _turn = turn;
        let request = Request::parse(&body)?;
        let decision = routes.admission.decide(endpoint, &request);
        Ok((reply::encode(&request, &decision).map_err(|_| Refusal::Aborted)?, decision))
    };
    if is_large { tokio::task::spawn_blocking(decide).await.map_err(|_| Refusal::Aborted)? } else { decide() }
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

/// A large body comes with its turn.
async fn read(mut body: Body, large: &Arc<Semaphore>) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Refusal> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let (mut bytes, mut turn) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(|_| Refusal::Truncated)?.into_data() else { continue };
        let length = bytes.len() + chunk.len();
        if length > MAX_BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        if length > LARGE_BODY_BYTES && turn.is_none() {
            turn = Some(large.clone().acquire_owned().await.map_err(|_| Refusal::Aborted)?);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, turn))
}
