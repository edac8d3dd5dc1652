//! Stands between the API server proxy's two stock programs, and takes `X-Forwarded-For` out of each request.
//!
//! An authenticator such as v1.102.5 that does not know a caller's address looks up the one in that header instead. A
//! peer that may reach the operator's device and not the authenticator's could then pass for anyone.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

/// How version 2 of the PROXY protocol starts.
const PROXY_SIGNATURE: &[u8; 12] = b"\r\n\r\n\0\r\nQUIT\n";

/// Forwards each connection to the authenticator. It never returns.
pub async fn serve(mut listener: TcpListener, authenticator: SocketAddr) {
    loop {
        // Unlike tokio's, axum's `accept` waits out an error, such as a lack of file descriptors.
        let (caller, _) = axum::serve::Listener::accept(&mut listener).await;
        tokio::spawn(async move {
            if let Err(error) = forward_connection(caller, authenticator).await {
                tracing::info!("a connection ended early: {error:#}");
            }
        });
    }
}

async fn forward_connection(mut caller: TcpStream, authenticator: SocketAddr) -> anyhow::Result<()> {
    let proxy_header = read_proxy_header(&mut caller).await?;

    let mut upstream = TcpStream::connect(authenticator).await.context("cannot reach the authenticator")?;
    caller.set_nodelay(true)?;
    upstream.set_nodelay(true)?;
    upstream.write_all(&proxy_header).await?;
    let (sender, connection) = handshake(TokioIo::new(upstream)).await?;
    tokio::spawn(connection.with_upgrades());

    let sender = Arc::new(Mutex::new(sender));
    let service = service_fn(move |request| forward_request(request, sender.clone()));
    match Builder::new().serve_connection(TokioIo::new(caller), service).with_upgrades().await {
        Ok(()) => Ok(()),
        // A caller ends a watch by hanging up in the middle of the response.
        Err(error) if error.is_incomplete_message() => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Reads the PROXY protocol's header, which has the caller's address, and not a byte more.
async fn read_proxy_header(caller: &mut TcpStream) -> anyhow::Result<Vec<u8>> {
    // The signature, two bytes of flags, and two bytes for the length of the rest.
    let mut fixed_part = [0; PROXY_SIGNATURE.len() + 4];
    caller.read_exact(&mut fixed_part).await?;
    ensure!(fixed_part.starts_with(PROXY_SIGNATURE), "it did not start with the caller's address");
    let [.., length_high, length_low] = fixed_part;
    let length = u16::from_be_bytes([length_high, length_low]);

    let mut header = fixed_part.to_vec();
    caller.take(length.into()).read_to_end(&mut header).await?;
    Ok(header)
}

async fn forward_request(
    mut request: Request<Incoming>,
    sender: Arc<Mutex<SendRequest<Incoming>>>,
) -> hyper::Result<Response<Incoming>> {
    request.headers_mut().remove("x-forwarded-for");
    let caller_upgrade = hyper::upgrade::on(&mut request);

    let mut sender = sender.lock().await;
    sender.ready().await?;
    let mut response = sender.send_request(request).await?;

    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upstream_upgrade = hyper::upgrade::on(&mut response);
        tokio::spawn(tunnel(caller_upgrade, upstream_upgrade));
    }
    Ok(response)
}

/// Copies bytes both ways after an upgrade, as for `kubectl exec`. On an error, both connections just close.
async fn tunnel(caller: OnUpgrade, upstream: OnUpgrade) {
    let Ok((caller, upstream)) = tokio::try_join!(caller, upstream) else { return };
    _ = tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(upstream)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_until(stream: &mut TcpStream, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            text.push(stream.read_u8().await.unwrap().into());
        }
        text
    }

    #[tokio::test]
    async fn the_address_streams_and_upgrades_pass_and_the_header_does_not() {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let filter = bind().await;
        let authenticator = bind().await;
        let address = filter.local_addr().unwrap();
        tokio::spawn(serve(filter, authenticator.local_addr().unwrap()));

        let mut stranger = TcpStream::connect(address).await.unwrap();
        stranger.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        assert_eq!(stranger.read(&mut [0]).await.unwrap(), 0, "a connection with no address is closed");

        let preface = "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0cfrom-to-port";
        let forged = "X-Forwarded-For: 100.64.0.1\r\nx-FORWARDED-for: 100.64.0.2\r\n";
        let mut caller = TcpStream::connect(address).await.unwrap();
        caller.write_all(format!("{preface}GET /pods HTTP/1.1\r\nHost: a\r\n{forged}\r\n").as_bytes()).await.unwrap();
        let (mut behind, _) = authenticator.accept().await.unwrap();
        assert_eq!(read_until(&mut behind, "port").await, preface);
        assert_eq!(read_until(&mut behind, "\r\n\r\n").await, "GET /pods HTTP/1.1\r\nhost: a\r\n\r\n");
        behind.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nevent\r\n").await.unwrap();
        read_until(&mut caller, "event\r\n").await;
        behind.write_all(b"0\r\n\r\n").await.unwrap();
        read_until(&mut caller, "0\r\n\r\n").await;

        let upgrade = "connection: Upgrade\r\nupgrade: SPDY/3.1\r\n\r\n";
        caller.write_all(format!("POST /exec HTTP/1.1\r\n{forged}{upgrade}").as_bytes()).await.unwrap();
        let request = read_until(&mut behind, "\r\n\r\n").await;
        assert!(request.contains("upgrade: SPDY/3.1") && !request.contains("100.64"), "{request}");
        behind.write_all(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}$ ").as_bytes()).await.unwrap();
        read_until(&mut caller, "\r\n\r\n$ ").await;
        caller.write_all(b"ls\n").await.unwrap();
        assert_eq!(read_until(&mut behind, "\n").await, "ls\n");
    }
}
