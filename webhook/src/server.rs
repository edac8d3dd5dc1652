//! Accepting TLS connections, and draining them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use hyper::header::{CONNECTION, HeaderValue};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, server::ResolvesServerCert};
use tokio::{
    io::{self, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Admission, deadline::Deadline, routes::Routes};

/// More connections wait, while idle ones are closed to make room.
pub const MAX_CONNECTIONS: usize = 400;
/// About the most that a connection buffers.
const BUFFER_BYTES: usize = 32 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a new connection waits for a place before others make room, and how long it is spared itself.
const CROWDED: Duration = Duration::from_millis(500);
/// How long a closed connection is still read.
const LINGER: Duration = Duration::from_secs(1);
/// A drain ends once no request has come for this long...
const DRAIN_QUIET: Duration = Duration::from_secs(1);
/// ...or after this long in all.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

struct Server {
    tls: TlsAcceptor,
    routes: Routes,
    draining: CancellationToken,
    /// Signals a connection or request during the drain.
    activity: Notify,
}

/// Answers admission reviews until `shutdown` is cancelled and the callers have moved away.
///
/// The API server learns late that a Pod is going. So a drain goes on answering, old connections and new, and tells
/// each to close; it ends after a quiet second, or ten in all, and reviews in flight are finished.
pub async fn serve(
    listener: TcpListener,
    tls: Arc<dyn ResolvesServerCert>,
    admission: Admission,
    shutdown: CancellationToken,
) {
    #[expect(deprecated, reason = "it picks ring, the provider that kube brings")]
    let mut config = ServerConfig::builder().with_no_client_auth().with_cert_resolver(tls);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    let server = Arc::new(Server {
        tls: Arc::new(config).into(),
        routes: Routes::new(admission),
        draining: shutdown,
        activity: Notify::new(),
    });
    let (connections, close_idle) = (TaskTracker::new(), CancellationToken::new());
    tokio::select! {
        () = server.accept(listener, &connections, &close_idle) => {}
        () = server.drained() => {}
    }
    close_idle.cancel();
    connections.close();
    connections.wait().await;
}

impl Server {
    async fn accept(self: &Arc<Self>, listener: TcpListener, connections: &TaskTracker, close_all: &CancellationToken) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let (mut close_idle, mut crowded) = (close_all.child_token(), CancellationToken::new());
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an admission connection");
                    sleep(CROWDED).await;
                    continue;
                }
            };
            self.note_activity();
            let place = loop {
                if let Ok(Ok(place)) = timeout(CROWDED, places.clone().acquire_owned()).await {
                    break place;
                }
                std::mem::replace(&mut close_idle, close_all.child_token()).cancel();
                std::mem::take(&mut crowded).cancel();
            };
            let (server, close_idle, crowded) = (self.clone(), close_idle.child_token(), crowded.child_token());
            connections.spawn(async move {
                let has_asked = AtomicBool::new(false);
                // One that has never sent a whole request is owed no farewell.
                let is_silent = || !has_asked.load(Ordering::Relaxed);
                let evicted = async {
                    sleep(CROWDED).await;
                    if is_silent() {
                        crowded.cancelled().await;
                    }
                    is_silent()
                };
                tokio::select! {
                    true = evicted => {}
                    ended = server.converse(stream, close_idle, &has_asked) => {
                        ended.unwrap_or_else(|error| tracing::debug!(%error, "an admission connection failed"));
                    }
                }
                drop(place);
            });
        }
    }

    async fn drained(&self) {
        self.draining.cancelled().await;
        let quiet = async { while timeout(DRAIN_QUIET, self.activity.notified()).await.is_ok() {} };
        if timeout(DRAIN_LIMIT, quiet).await.is_err() {
            tracing::warn!("admission reviews are still arriving at the end of the drain");
        }
    }

    /// Returns whether the server is draining.
    fn note_activity(&self) -> bool {
        let is_draining = self.draining.is_cancelled();
        if is_draining {
            self.activity.notify_one();
        }
        is_draining
    }

    async fn converse(
        &self,
        stream: TcpStream,
        close_idle: CancellationToken,
        has_asked: &AtomicBool,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = Deadline::new(timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await??);
        let service = service_fn(|request| async {
            let mut response = self.routes.answer(request).await;
            has_asked.store(true, Ordering::Relaxed);
            if self.note_activity() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.header_read_timeout(None).max_buf_size(BUFFER_BYTES).auto_date_header(false);
        let served = async {
            let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
            if let Some(result) = close_idle.run_until_cancelled(connection.as_mut()).await {
                return result;
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        };
        served.await.map_err(io::Error::other)?;
        // Closing with unread input resets the connection, and a client that is still sending would miss its refusal.
        let linger = async {
            stream.shutdown().await?;
            io::copy(&mut stream, &mut io::sink()).await
        };
        let _ = timeout(LINGER, linger).await;
        Ok(())
    }
}
