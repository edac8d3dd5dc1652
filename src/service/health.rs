//! `/healthz`, `/readyz`, `/metrics` and `/queues`.

use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tailkeeper_certs::Certificates;
use tailkeeper_engine::Watches;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::base::printable;
use crate::cache::Cache;
use crate::metrics::Metrics;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The state of the health server, which starts before the cache is filled.
#[derive(Default)]
pub struct Health {
    pub metrics: Arc<Metrics>,
    /// Empty until the cache is filled.
    pub running: OnceLock<Running>,
}

/// What there is to check once the cache is filled.
pub struct Running {
    pub cache: Arc<Cache>,
    pub watches: Arc<Watches>,
    pub certificates: Option<Certificates>,
    pub shutdown: CancellationToken,
}

impl Health {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let routes = axum::Router::new()
            .route("/healthz", get(live))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .route("/queues", get(queues));
        if let Err(error) = axum::serve(listener, routes.with_state(self)).await {
            tracing::error!(%error, "the health server stopped");
        }
    }
}

async fn live(State(health): State<Arc<Health>>) -> impl IntoResponse {
    match health.running.get().and_then(|running| running.watches.stalled()) {
        Some(kind) => (StatusCode::SERVICE_UNAVAILABLE, format!("the watch on {} is stuck\n", kind.plural)),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn ready(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let Some(running) = health.running.get() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "the cache is not filled yet\n");
    };
    if running.shutdown.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n");
    }
    if running.certificates.as_ref().is_some_and(|certificates| !certificates.is_ready()) {
        return (StatusCode::SERVICE_UNAVAILABLE, "the webhook has no certificate that the API server trusts\n");
    }
    (StatusCode::OK, "ok\n")
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    if let Some(Running { cache, watches, certificates, .. }) = health.running.get() {
        health.metrics.sample(cache, watches);
        if let Some(expiry) = certificates.as_ref().and_then(Certificates::expires) {
            health.metrics.certificate_expiry.set(expiry.as_second());
        }
    }
    ([(header::CONTENT_TYPE, OPENMETRICS)], health.metrics.render())
}

/// Lists the passes that each queue has to do, one a line.
async fn queues(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let backlogs = health.running.get().map(|running| running.cache.engine.backlogs()).unwrap_or_default();
    if backlogs.is_empty() {
        return (StatusCode::SERVICE_UNAVAILABLE, "this replica neither reconciles nor writes status\n".into());
    }
    let mut text = String::new();
    for backlog in &backlogs {
        for (subject, trigger) in &backlog.passes {
            text += &printable(&format!("{}: {subject} ({trigger})", backlog.queue));
            text.push('\n');
        }
    }
    (StatusCode::OK, text)
}
