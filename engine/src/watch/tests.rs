//! What a watch makes of silence, outages and refusals.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Event, Level, Metadata, span};

use super::reflector::{BACKOFF, Reflector, SILENCE_LIMIT, STALL_LIMIT, WATCH_SPAN};
use super::{Need, Watch, Watches};
use crate::cache::{Cache, Missing, Object};
use crate::cluster::Cluster;
use crate::kind::Kind;

/// Counts the warnings that this crate logs.
#[derive(Clone, Default)]
struct Warnings(Arc<AtomicU32>);

impl Warnings {
    fn count(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        *metadata.level() == Level::WARN && metadata.target().starts_with("tailkeeper_engine")
    }
    fn event(&self, _: &Event) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn cache() -> Arc<Cache> {
    Cache::new(|kind, json| Object::new(kind, json, Ok(Arc::new(()))))
}

fn watch(kind: Kind, need: Need) -> Watch {
    Watch { kind, namespace: String::new(), only: None, need }
}

/// A cluster whose API server answers each request with the status code that `code_for` gives for its first line.
async fn cluster_answering(code_for: fn(&str) -> u16) -> Cluster {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut socket).lines();
            let Ok(Some(request)) = lines.next_line().await else { continue };
            while matches!(lines.next_line().await, Ok(Some(header)) if !header.is_empty()) {}

            let code = code_for(&request);
            let body = json!({ "code": code, "status": "Failure", "metadata": { "resourceVersion": "1" } }).to_string();
            let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}", body.len());
            let _ = socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await;
        }
    });
    Cluster::connect(kube::Config::new(url.parse().unwrap())).unwrap()
}

/// A watch on Roles that has just listed them, and whose API server is unavailable from then on.
async fn listed_roles() -> (Watches, Arc<Reflector>) {
    let watches = Watches::new(cluster_answering(|_| 503).await, cache(), vec![watch(Kind::ROLE, Need::Always)]);
    let reflector = watches.reflectors[0].clone();
    reflector.advance_to("1".into());
    (watches, reflector)
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_no_progress_and_is_logged_and_relisted() {
    let warnings = Warnings::default();
    let _logging = tracing::subscriber::set_default(warnings.clone());
    let (watches, reflector) = listed_roles().await;

    reflector.read_events(stream::pending(), Instant::now()).await.unwrap();

    assert_eq!(Vec::from_iter(watches.ages()), [(Kind::ROLE, SILENCE_LIMIT)]);
    assert_eq!(Vec::from_iter(watches.silences()), [(Kind::ROLE, 1)]);
    assert_eq!(warnings.count(), 1);
    assert_eq!(reflector.resume_from(), None);
}

#[tokio::test(start_paused = true)]
async fn an_empty_watch_is_progress_only_if_it_ends_when_we_asked() {
    let early = WATCH_SPAN - Duration::from_secs(5);
    for (lasts, expected_age) in [(early, early), (WATCH_SPAN, Duration::ZERO)] {
        let (_, reflector) = listed_roles().await;
        let nothing = stream::once(sleep(lasts)).filter_map(async |()| None);
        reflector.read_events(nothing, Instant::now()).await.unwrap();
        assert_eq!(reflector.age(), Some(expected_age));
        assert_eq!(reflector.resume_from().as_deref(), Some("1"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_or_a_bookmark_is_progress() {
    for event_type in ["ADDED", "BOOKMARK"] {
        let (_, reflector) = listed_roles().await;
        sleep(Duration::from_secs(30)).await;
        let event = json!({ "type": event_type, "object": { "metadata": { "resourceVersion": "2" } } });
        reflector.read_events(stream::iter([Ok(event.to_string())]), Instant::now()).await.unwrap();
        assert_eq!(reflector.age(), Some(Duration::ZERO));
        assert_eq!(reflector.resume_from().as_deref(), Some("2"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_keeps_being_logged_and_is_no_stall_but_a_watch_that_stops_trying_is() {
    let warnings = Warnings::default();
    let _logging = tracing::subscriber::set_default(warnings.clone());
    let (watches, reflector) = listed_roles().await;

    let outage = 3 * STALL_LIMIT;
    timeout(outage, reflector.run(watches.relists_requested.subscribe())).await.unwrap_err();
    assert_eq!(watches.stalled(), None);
    assert_eq!(reflector.resume_from(), None);
    assert!(warnings.count() > 10, "{}", warnings.count());
    assert!(warnings.count() * BACKOFF.longest / 2 < outage, "{}", warnings.count());

    tokio::time::advance(2 * STALL_LIMIT).await;
    assert_eq!(watches.stalled(), Some(Kind::ROLE));
}

#[tokio::test]
async fn a_forbidden_kind_is_told_from_one_that_is_not_installed() {
    let cluster = cluster_answering(|request| match request {
        _ if request.contains("/roles?") || request.contains("%3Dservicemonitors") => 403,
        _ if request.contains("/poddisruptionbudgets?") => 403,
        _ if request.contains("/nodes?") || request.contains("/apis/policy/v1 ") => 404,
        _ => 200,
    });
    let watches = vec![
        watch(Kind::POD, Need::IfInstalled),
        watch(Kind::ROLE, Need::IfInstalled),
        watch(Kind::NODE, Need::IfInstalled),
        // It is forbidden, but its API is not served either.
        watch(Kind::DISRUPTION_BUDGET, Need::IfInstalled),
        // We may not read the CRD of the first. That of the second does not exist.
        watch(Kind::SERVICE_MONITOR, Need::WithCrd),
        Watch::crd(Kind::SERVICE_MONITOR, Need::IfInstalled),
        watch(Kind::INGRESS, Need::WithCrd),
        Watch::crd(Kind::INGRESS, Need::IfInstalled),
    ];
    let cache = cache();
    Watches::load(cluster.await, cache.clone(), watches).await.unwrap();

    cache.read(|view| {
        assert_eq!(view.why_missing(Kind::POD), None);
        assert_eq!(view.why_missing(Kind::NODE), Some(Missing::NotInstalled));
        assert_eq!(view.why_missing(Kind::INGRESS), Some(Missing::NotInstalled));
        assert_eq!(view.forbidden_kinds(), [Kind::ROLE, Kind::SERVICE_MONITOR]);
    });
}

#[tokio::test]
async fn an_api_server_that_refuses_everything_does_not_make_an_absent_kind_forbidden() {
    let cache = cache();
    cache.mark_kind_missing(Kind::ROLE, Missing::NotInstalled);
    let cluster = cluster_answering(|_| 403).await;
    Watches::load(cluster, cache.clone(), vec![watch(Kind::ROLE, Need::IfInstalled)]).await.unwrap();
    assert_eq!(cache.read(|view| view.why_missing(Kind::ROLE)), Some(Missing::NotInstalled));
}
