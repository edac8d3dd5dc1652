//! The HTTP/1.1 server under the simulators. Unlike a framework, it lets a handler hang up without answering.

use std::net::SocketAddr;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::{process::listen, runtime::Spawner};

pub(crate) type Request = http::Request<Bytes>;
pub(crate) type Response = http::Response<reqwest::Body>;

/// Gives the response to a request, or `None` to close the connection.
pub(crate) type Handler = std::sync::Arc<dyn Fn(Request) -> BoxFuture<'static, Option<Response>> + Send + Sync>;

pub(crate) fn serve(tasks: &Spawner, tls: Option<TlsAcceptor>, handler: Handler) -> std::io::Result<SocketAddr> {
    serve_unclaimed(tasks, tls, handler, |stream| std::future::ready(Some(stream)))
}

/// Serves the connections that `claim` gives back.
pub(crate) fn serve_unclaimed<Claim: Future<Output = Option<TcpStream>> + Send + 'static>(
    tasks: &Spawner,
    tls: Option<TlsAcceptor>,
    handler: Handler,
    claim: impl Fn(TcpStream) -> Claim + Send + 'static,
) -> std::io::Result<SocketAddr> {
    let listener = listen()?;
    let addr = listener.local_addr()?;
    let connections = tasks.clone();
    tasks.spawn(async move {
        let Ok(listener) = TcpListener::from_std(listener) else { return };
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            let _ = stream.set_nodelay(true);
            let (tls, handler, claim) = (tls.clone(), handler.clone(), claim(stream));
            connections.spawn(async move {
                let Some(stream) = claim.await else { return };
                let stream = match tls {
                    None => Either::Left(stream),
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) => Either::Right(stream),
                        Err(_) => return,
                    },
                };
                let service = service_fn(|request| answer(handler.clone(), request));
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            });
        }
    });
    Ok(addr)
}

async fn answer(handler: Handler, request: http::Request<Incoming>) -> anyhow::Result<Response> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    handler(request).await.ok_or_else(|| anyhow::anyhow!("hung up"))
}

pub(crate) fn respond(code: u16, body: impl Into<reqwest::Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub(crate) fn respond_json(code: u16, body: &Value) -> Response {
    let mut response = respond(code, body.to_string());
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    response
}

/// The pairs of a query string or form body.
pub(crate) fn form_pairs(encoded: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

pub(crate) fn query_pairs(request: &Request) -> Vec<(String, String)> {
    form_pairs(request.uri().query().unwrap_or_default().as_bytes())
}

pub(crate) fn lookup<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}
