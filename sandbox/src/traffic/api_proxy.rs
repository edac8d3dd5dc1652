//! The proxy between one operator replica and the API server.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    Call, Injection, Traffic, Verb, Watches,
    delivered::{Delivered, Deliveries},
    failure,
    injection::Hits,
    watches::{Ending, OpenWatch},
};
use crate::{
    ObjectExt,
    cluster::Client,
    pki::Pki,
    runtime::{Tasks, block_on},
    server::{Request, Response, lookup, query_pairs, serve},
};

pub(crate) struct ApiProxy {
    pub url: String,
    route: Arc<Route>,
    _tasks: Tasks,
}

struct Route {
    replica: String,
    upstream: Client,
    traffic: Arc<Traffic>,
    watches: Watches,
    delivered: Delivered,
    cuts: watch::Sender<Vec<Hits>>,
}

impl ApiProxy {
    pub fn start(
        replica: &str,
        upstream: Client,
        pki: &Pki,
        traffic: Arc<Traffic>,
        watches: Watches,
    ) -> io::Result<Self> {
        let (tasks, (delivered, cuts)) = (Tasks::default(), Default::default());
        let route = Arc::new(Route { replica: replica.to_owned(), upstream, traffic, watches, delivered, cuts });
        let shared = route.clone();
        let handler = Arc::new(move |request| shared.clone().handle(request).boxed());
        let addr = serve(&tasks, Some(pki.acceptor.clone()), handler)?;
        Ok(Self { url: format!("https://{addr}"), route, _tasks: tasks })
    }

    #[track_caller]
    pub fn cut_off(&self) -> Injection {
        let (cuts, hits) = (self.route.cuts.clone(), Hits::default());
        cuts.send_modify(|cuts| cuts.push(hits.clone()));
        Injection::new(hits.clone(), move || cuts.send_modify(|cuts| cuts.retain(|cut| *cut != hits)))
    }

    pub fn delivered(&self) -> &Delivered {
        &self.route.delivered
    }

    /// Waits until the replica has been sent every change so far, but for those that a fault keeps from it.
    pub fn catch_up(&self) -> anyhow::Result<()> {
        let Route { delivered, upstream, watches, .. } = &*self.route;
        if self.route.is_cut_off() { Ok(()) } else { block_on(delivered.catch_up(upstream, watches)) }
    }
}

impl Route {
    async fn handle(self: Arc<Self>, request: Request) -> Option<Response> {
        let call = classify(&self.replica, &request);
        // Opened first: a fault that is ordered once the client has its answer must strike this watch.
        let watch = (call.verb == Verb::Watch).then(|| self.watches.open(&call.resource));
        let forward = async {
            if self.is_cut_off() {
                self.connected().await;
                return None;
            }
            let response = Response::from(self.forward(request).await?);
            self.connected().await;
            Some(response)
        };
        let response = self.traffic.pass(call.clone(), forward).await?;
        Some(match watch {
            _ if !response.status().is_success() => response,
            Some(watch) => response.map(|events| self.clone().disturb(watch, self.delivered.watch(&call), events)),
            None if call.verb == Verb::List => {
                let (head, body) = response.into_parts();
                let body = body.collect().await.ok()?.to_bytes();
                self.delivered.list(&call, &body);
                Response::from_parts(head, body.into())
            }
            None => response,
        })
    }

    async fn forward(&self, request: Request) -> Option<reqwest::Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let url = format!("{}{}", self.upstream.url, head.uri.path_and_query()?);
        self.upstream.http.request(head.method, url).headers(head.headers).body(body).send().await.ok()
    }

    fn is_cut_off(&self) -> bool {
        !self.cuts.borrow().is_empty()
    }

    async fn connected(&self) {
        self.cuts.borrow().iter().for_each(|hits| hits.add(1));
        let _ = self.cuts.subscribe().wait_for(Vec::is_empty).await;
    }

    fn disturb(self: Arc<Self>, watch: OpenWatch, deliveries: Deliveries, events: reqwest::Body) -> reqwest::Body {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            tokio::select! {
                () = read_events(events, &sender) => {}
                () = sender.closed() => {}
            }
        });
        let stream = futures::stream::unfold(Some((self, watch, deliveries, receiver)), async |state| {
            let (route, watch, deliveries, mut receiver) = state?;
            let last = tokio::select! {
                biased;
                ending = watch.ending() => Some(match ending {
                    Ending::Expired => Ok(format!("{}\n", json!({"type": "ERROR", "object": failure(410)})).into()),
                    Ending::Dropped => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
                }),
                event = route.next_event(&watch, &mut receiver) => match event {
                    Some(event) => {
                        deliveries.events(&event);
                        return Some((Ok(event), Some((route, watch, deliveries, receiver))));
                    }
                    None => None,
                },
            };
            deliveries.interrupt();
            Some((last?, None))
        });
        reqwest::Body::wrap_stream(stream)
    }

    async fn next_event(
        &self,
        watch: &OpenWatch,
        events: &mut mpsc::UnboundedReceiver<(Instant, Bytes)>,
    ) -> Option<Bytes> {
        let event = events.recv().await;
        if let Some((arrival, _)) = &event {
            watch.hold_back(*arrival).await;
        }
        self.connected().await;
        Some(event?.1)
    }
}

/// Passes on whole JSON events, so that an injected one never lands inside another, each with its arrival time.
async fn read_events(mut body: reqwest::Body, events: &mpsc::UnboundedSender<(Instant, Bytes)>) {
    let (mut pending, mut is_json) = (Vec::new(), None);
    while let Some(Ok(frame)) = body.frame().await {
        pending.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        // Protobuf watches, which Go clients ask for, have no lines.
        if pending.last() == Some(&b'\n') || !*is_json.get_or_insert(pending.starts_with(b"{")) {
            let _ = events.send((Instant::now(), std::mem::take(&mut pending).into()));
        }
    }
}

pub(super) fn classify(replica: &str, request: &Request) -> Call {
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
