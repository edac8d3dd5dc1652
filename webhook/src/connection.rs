//! Serving one connection, from the TLS handshake until it is closed.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;
use tower::ServiceBuilder;

use crate::deadline::Deadline;

/// About the most that a connection buffers.
const BUFFER_BYTES: usize = 32 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a new connection is safe from eviction.
const EVICTION_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// How long a closed connection is still read.
const LINGER_TIMEOUT: Duration = Duration::from_secs(1);

type Stream = Deadline<TlsStream<TcpStream>>;

pub struct Connection {
    pub tls: TlsAcceptor,
    pub router: Router,
    /// Closes the connection gracefully: a request in flight is answered first.
    pub close: CancellationToken,
    /// Drops the connection without a graceful shutdown, unless it has completed a request.
    pub evict: CancellationToken,
}

impl Connection {
    /// Serves the connection until it ends or is evicted.
    pub async fn run(self, stream: TcpStream) {
        let has_completed_request = AtomicBool::new(false);
        tokio::select! {
            () = self.evicted(&has_completed_request) => {}
            result = self.serve_connection(stream, &has_completed_request) => {
                if let Err(error) = result {
                    tracing::debug!(%error, "an admission connection failed");
                }
            }
        }
    }

    /// Returns when the connection is to be dropped, which is never once it has completed a request.
    async fn evicted(&self, has_completed_request: &AtomicBool) {
        sleep(EVICTION_GRACE_PERIOD).await;
        self.evict.cancelled().await;
        if has_completed_request.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    }

    async fn serve_connection(&self, stream: TcpStream, has_completed_request: &AtomicBool) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let stream = timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await??;
        let mut stream = Deadline::new(stream);

        self.serve_requests(&mut stream, has_completed_request).await.map_err(io::Error::other)?;

        // Every response has been sent, so a failure to close cleanly is of no interest.
        let _ = timeout(LINGER_TIMEOUT, close_and_discard_input(&mut stream)).await;
        Ok(())
    }

    async fn serve_requests(&self, stream: &mut Stream, has_completed_request: &AtomicBool) -> hyper::Result<()> {
        let service = ServiceBuilder::new()
            .map_response(|response: Response| {
                has_completed_request.store(true, Ordering::Relaxed);
                response
            })
            .service(self.router.clone());

        let mut http = http1::Builder::new();
        // `Deadline` takes the place of hyper's header timeout.
        http.header_read_timeout(None).max_buf_size(BUFFER_BYTES).auto_date_header(false);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));

        if let Some(result) = self.close.run_until_cancelled(connection.as_mut()).await {
            return result;
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    }
}

/// Closing with unread input resets the connection, and a client that is still sending would miss its refusal.
async fn close_and_discard_input(stream: &mut Stream) -> io::Result<()> {
    stream.shutdown().await?;
    io::copy(stream, &mut io::sink()).await?;
    Ok(())
}
