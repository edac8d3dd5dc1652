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

#[derive(Default)]
pub struct Health {
    pub metrics: Arc<Metrics>,
    pub parts: OnceLock<Parts>,
}

/// What there is to check once the cache is filled.
pub struct Parts {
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
    match health.parts.get().and_then(|parts| parts.watches.stalled()) {
        Some(kind) => (StatusCode::SERVICE_UNAVAILABLE, format!("the watch on {} is stuck\n", kind.plural)),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn ready(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let obstacle = match health.parts.get() {
        None => "the cache is not filled yet\n",
        Some(parts) if parts.shutdown.is_cancelled() => "shutting down\n",
        Some(Parts { certificates: Some(certificates), .. }) if !certificates.is_ready() => {
            "the webhook has no certificate that the API server trusts\n"
        }
        Some(_) => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, obstacle)
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    if let Some(Parts { cache, watches, certificates, .. }) = health.parts.get() {
        health.metrics.sample(cache, watches);
        if let Some(expiry) = certificates.as_ref().and_then(Certificates::expires) {
            health.metrics.certificate_expiry.set(expiry.as_second());
        }
    }
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], health.metrics.render())
}

async fn queues(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let backlogs = health.parts.get().map(|parts| parts.cache.engine.backlogs()).unwrap_or_default();
    if backlogs.is_empty() {
        return (StatusCode::SERVICE_UNAVAILABLE, "this replica neither reconciles nor writes status\n".into());
    }
    let passes = backlogs.iter().flat_map(|backlog| backlog.passes.iter().map(|pass| (backlog.queue, pass)));
    let lines = passes.map(|(queue, (subject, trigger))| printable(&format!("{queue}: {subject} ({trigger})")) + "\n");
    (StatusCode::OK, lines.collect::<String>())
}
