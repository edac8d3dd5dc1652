//! The two HTTP routes, and the layers around them.

use std::sync::Arc;
use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use axum::{Extension, RequestExt, Router};
use tower::ServiceBuilder;

use crate::admission::{Admission, Decision, Endpoint, Observation, Outcome};
use crate::body::BodyReader;
use crate::drain::Drain;
use crate::refusal::Refusal;
use crate::reply;
use crate::request::AdmissionRequest;

/// An update carries two objects of up to 3 MiB each.
const MAX_BODY_BYTES: usize = 7 << 20;
const MAX_HEADER_BYTES: usize = 32 << 10;

#[derive(Clone)]
struct RouteState {
    endpoint: Endpoint,
    admission: Arc<Admission>,
    bodies: BodyReader,
}

pub fn router(admission: Admission, drain: Arc<Drain>) -> Router {
    let validate =
        RouteState { endpoint: Endpoint::Validate, admission: Arc::new(admission), bodies: BodyReader::new() };
    let mutate = RouteState { endpoint: Endpoint::Mutate, ..validate.clone() };
    Router::new()
        .route("/validate", review_route(validate))
        .route("/mutate", review_route(mutate))
        .layer(middleware::map_response_with_state(drain, close_while_draining))
}

fn review_route(state: RouteState) -> MethodRouter {
    // The outermost comes first, so a request that a later layer refuses is observed too.
    let layers = ServiceBuilder::new()
        .layer(middleware::from_fn_with_state(state.clone(), observe))
        .layer(middleware::map_request(check_headers))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    post(review).route_layer(layers).with_state(state)
}

async fn review(State(state): State<RouteState>, request: Request) -> Result<Response, Refusal> {
    let body = state.bodies.read(request.into_limited_body()).await?;
    if !body.is_large() {
        return respond(&state, body.bytes());
    }
    // A large body takes long enough to hold up the other reviews on this thread.
    let task = tokio::task::spawn_blocking(move || respond(&state, body.bytes()));
    task.await.map_err(|_| Refusal::Internal)?
}

/// Answers an AdmissionReview. The response carries the [`Decision`] as an extension, for [`observe`].
fn respond(state: &RouteState, body: &[u8]) -> Result<Response, Refusal> {
    let request = AdmissionRequest::parse(body)?;
    let decision = state.admission.decide(state.endpoint, &request);
    let reply = reply::encode(&request, &decision).map_err(|_| Refusal::Internal)?;
    Ok(([(CONTENT_TYPE, "application/json")], Extension(decision), reply).into_response())
}

/// Tells the host how each request ended, and how long it took.
async fn observe(State(state): State<RouteState>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let response = next.run(request).await;
    let latency = started.elapsed();

    let endpoint = state.endpoint;
    let observation = match response.extensions().get::<Decision>() {
        Some(decision) => Observation {
            endpoint,
            kind: decision.kind,
            outcome: decision.outcome(),
            findings: &decision.findings,
            latency,
        },
        None => Observation { endpoint, kind: None, outcome: Outcome::Refused, findings: &[], latency },
    };
    state.admission.host.observe(&observation);
    response
}

/// Refuses what can be refused without reading the body.
async fn check_headers(request: Request) -> Result<Request, Refusal> {
    // `DefaultBodyLimit` would notice only after reading up to the limit.
    let content_length = request.body().size_hint().lower();
    if content_length > MAX_BODY_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    // hyper's own limit is on its buffer, which can grow beyond it.
    if header_bytes(request.headers()) > MAX_HEADER_BYTES {
        return Err(Refusal::HeadersTooLarge);
    }
    if !is_json(request.headers()) {
        return Err(Refusal::ContentType);
    }
    Ok(request)
}

fn header_bytes(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
}

fn is_json(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()) else {
        return false;
    };
    let media_type = content_type.split(';').next().unwrap_or_default();
    media_type.trim().eq_ignore_ascii_case("application/json")
}

/// Has the caller reconnect during a drain, so that it reaches another replica.
async fn close_while_draining(State(drain): State<Arc<Drain>>, mut response: Response) -> Response {
    if drain.has_started() {
        drain.record_activity();
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
