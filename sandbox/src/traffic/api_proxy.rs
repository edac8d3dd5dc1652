//! The proxy between one operator replica and the API server.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, header};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{Call, Traffic, Verb, failure};
use crate::{
    ObjectExt,
    cluster::Client,
    pki::Pki,
    runtime::Tasks,
    server::{Request, Response, lookup, query_pairs, serve},
};

#[derive(Clone, Default)]
struct WatchFaults {
    delay: Duration,
    paused: Vec<String>,
    drops: usize,
    expiries: usize,
}

/// Faults in the watches that operators have open.
#[derive(Clone, Default)]
pub struct Watches(watch::Sender<WatchFaults>);

impl Watches {
    /// Delivers every event this much late. Zero ends the delay.
    pub fn delay(&self, delay: Duration) {
        self.0.send_modify(|faults| faults.delay = delay);
    }

    /// Holds back the events of these resources (plurals, or `*`), so that their caches go stale. An empty list resumes.
    pub fn pause(&self, resources: &[&str]) {
        self.0.send_modify(|faults| faults.paused = resources.iter().map(ToString::to_string).collect());
    }

    /// Breaks the connection of every open watch.
    pub fn drop_all(&self) {
        self.0.send_modify(|faults| faults.drops += 1);
    }

    /// Ends every open watch with 410 Gone, which forces a relist. Events that were held back are lost.
    pub fn expire_all(&self) {
        self.0.send_modify(|faults| faults.expiries += 1);
    }
}

/// Until this is dropped, nothing passes between a replica and the API server, and no connection closes.
#[must_use = "the replica is connected again when this is dropped"]
pub struct CutOff(watch::Sender<usize>);

impl Drop for CutOff {
    fn drop(&mut self) {
        self.0.send_modify(|cuts| *cuts -= 1);
    }
}

pub(crate) struct ApiProxy {
    pub url: String,
    cuts: watch::Sender<usize>,
    _tasks: Tasks,
}

struct Route {
    replica: String,
    upstream: Client,
    traffic: Arc<Traffic>,
    watches: Watches,
    cuts: watch::Sender<usize>,
}

impl ApiProxy {
    pub fn start(
        replica: &str,
        upstream: Client,
        pki: &Pki,
        traffic: Arc<Traffic>,
        watches: Watches,
    ) -> io::Result<Self> {
        let (tasks, cuts) = (Tasks::default(), watch::Sender::new(0));
        let route = Arc::new(Route { replica: replica.to_owned(), upstream, traffic, watches, cuts: cuts.clone() });
        let handler = Arc::new(move |request| route.clone().handle(request).boxed());
        let addr = serve(&tasks, Some(pki.acceptor.clone()), handler)?;
        Ok(Self { url: format!("https://{addr}"), cuts, _tasks: tasks })
    }

    pub fn cut_off(&self) -> CutOff {
        self.cuts.send_modify(|cuts| *cuts += 1);
        CutOff(self.cuts.clone())
    }
}

impl Route {
    async fn handle(self: Arc<Self>, request: Request) -> Option<Response> {
        let call = classify(&self.replica, &request);
        let watched = (call.verb == Verb::Watch).then(|| call.resource.clone());
        let forward = async {
            if *self.cuts.borrow() > 0 {
                self.connected().await;
                return None;
            }
            // Read first: a fault that is ordered once the client has its answer must strike this watch.
            let before = self.watches.0.borrow().clone();
            let response = Response::from(self.forward(request).await?);
            self.connected().await;
            Some(match watched.filter(|_| response.status().is_success()) {
                Some(resource) => response.map(|events| self.clone().disturb(resource, before, events)),
                None => response,
            })
        };
        self.traffic.pass(call, forward).await
    }

    async fn forward(&self, request: Request) -> Option<reqwest::Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let url = format!("{}{}", self.upstream.url, head.uri.path_and_query()?);
        self.upstream.http.request(head.method, url).headers(head.headers).body(body).send().await.ok()
    }

    async fn connected(&self) {
        let _ = self.cuts.subscribe().wait_for(|cuts| *cuts == 0).await;
    }

    fn disturb(self: Arc<Self>, resource: String, before: WatchFaults, events: reqwest::Body) -> reqwest::Body {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            tokio::select! {
                () = read_events(events, &sender) => {}
                () = sender.closed() => {}
            }
        });
        let stream = futures::stream::unfold(Some(receiver), move |receiver| {
            let (route, resource, before) = (self.clone(), resource.clone(), before.clone());
            async move {
                let mut receiver = receiver?;
                tokio::select! {
                    biased;
                    ending = route.ending(&before) => Some((ending, None)),
                    event = route.next_event(&resource, &mut receiver) => Some((Ok(event?), Some(receiver))),
                }
            }
        });
        reqwest::Body::wrap_stream(stream)
    }

    /// Resolves with the last thing to send, once this watch is dropped or expired.
    async fn ending(&self, before: &WatchFaults) -> io::Result<Bytes> {
        let mut faults = self.watches.0.subscribe();
        let ended = faults.wait_for(|now| now.drops != before.drops || now.expiries != before.expiries).await;
        if ended.is_ok_and(|now| now.expiries != before.expiries) {
            return Ok(format!("{}\n", json!({"type": "ERROR", "object": failure(410)})).into());
        }
        Err(io::ErrorKind::ConnectionReset.into())
    }

    async fn next_event(
        &self,
        resource: &str,
        events: &mut mpsc::UnboundedReceiver<(Instant, Bytes)>,
    ) -> Option<Bytes> {
        let event = events.recv().await;
        let delay = self.watches.0.borrow().delay;
        if let Some((arrival, _)) = event.as_ref().filter(|_| !delay.is_zero()) {
            tokio::time::sleep_until(*arrival + delay).await;
        }
        let flowing = |faults: &WatchFaults| !faults.paused.iter().any(|paused| paused == resource || paused == "*");
        let _ = self.watches.0.subscribe().wait_for(flowing).await;
        self.connected().await;
        Some(event?.1)
    }
}

/// Passes on whole JSON events, so that an injected one never lands inside another, each with its arrival time.
async fn read_events(mut body: reqwest::Body, events: &mpsc::UnboundedSender<(Instant, Bytes)>) {
    let (mut pending, mut is_json) = (Vec::new(), None);
    while let Some(Ok(frame)) = http_body_util::BodyExt::frame(&mut body).await {
        pending.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        // Protobuf watches, which Go clients ask for, have no lines.
        if pending.last() == Some(&b'\n') || !*is_json.get_or_insert(pending.starts_with(b"{")) {
            let _ = events.send((Instant::now(), std::mem::take(&mut pending).into()));
        }
    }
}

fn classify(replica: &str, request: &Request) -> Call {
    let segments: Vec<_> = request.uri().path().split('/').skip(1).collect();
    let within_group = match segments.as_slice() {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
        _ => &[],
    };
    let (namespace, rest) = match within_group {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        rest => ("", rest),
    };
    let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
    let query = query_pairs(request);
    let verb = match *request.method() {
        Method::POST => Verb::Create,
        Method::PUT => Verb::Update,
        Method::PATCH => Verb::Patch,
        Method::DELETE => Verb::Delete,
        _ if matches!(lookup(&query, "watch"), Some("true" | "1")) => Verb::Watch,
        _ if rest.len() == 1 => Verb::List,
        _ => Verb::Get,
    };
    let mut name = part(1);
    if verb == Verb::Create && name.is_empty() {
        let object: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        name = object["metadata"]["name"].as_str().unwrap_or(object["metadata"]["generateName"].text()).to_owned();
    }
    Call {
        replica: replica.to_owned(),
        verb,
        resource: part(0),
        subresource: part(2),
        namespace: namespace.to_owned(),
        name,
        uri: request.uri().to_string(),
        dry_run: lookup(&query, "dryRun").is_some(),
        // A copy, as the original keeps the connection's whole read buffer alive.
        body: Bytes::copy_from_slice(request.body()),
        status: None,
    }
}
