//! Accepting a bounded number of connections, until the drain ends.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use rustls::{ServerConfig, server::ResolvesServerCert};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::admission::Admission;
use crate::connection::Connection;
use crate::drain::Drain;
use crate::routes::router;

/// The most connections that are served at once. More wait, while idle ones are closed to make room.
pub const MAX_CONNECTIONS: usize = 400;
/// How long a new connection waits for a permit before others are closed to make room.
const PERMIT_TIMEOUT: Duration = Duration::from_millis(500);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(500);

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
    let drain = Arc::new(Drain::new(shutdown));
    let mut connections = Connections::new(tls_acceptor(tls), router(admission, drain.clone()));
    tokio::select! {
        () = accept_forever(listener, &mut connections, &drain) => {}
        () = drain.finished() => {}
    }
    connections.close_all().await;
}

fn tls_acceptor(certificates: Arc<dyn ResolvesServerCert>) -> TlsAcceptor {
    #[expect(deprecated, reason = "it picks ring, the provider that kube brings")]
    let mut config = ServerConfig::builder().with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    TlsAcceptor::from(Arc::new(config))
}

async fn accept_forever(listener: TcpListener, connections: &mut Connections, drain: &Drain) {
    loop {
        match listener.accept().await {
            Ok((stream, _address)) => {
                drain.record_activity();
                connections.add(stream).await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept an admission connection");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// The open connections, each in a task of its own.
struct Connections {
    tls: TlsAcceptor,
    router: Router,
    tasks: TaskTracker,
    permits: Arc<Semaphore>,
    /// The parent of each [`Connection::close`] that has not been cancelled yet.
    close: CancellationToken,
    /// The parent of each [`Connection::evict`] that has not been cancelled yet.
    evict: CancellationToken,
}

impl Connections {
    fn new(tls: TlsAcceptor, router: Router) -> Self {
        Self {
            tls,
            router,
            tasks: TaskTracker::new(),
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            close: CancellationToken::new(),
            evict: CancellationToken::new(),
        }
    }

    /// Starts to serve a connection, as soon as there is room for it.
    async fn add(&mut self, stream: TcpStream) {
        let permit = self.acquire_permit().await;
        let connection = Connection {
            tls: self.tls.clone(),
            router: self.router.clone(),
            close: self.close.child_token(),
            evict: self.evict.child_token(),
        };
        self.tasks.spawn(async move {
            connection.run(stream).await;
            drop(permit);
        });
    }

    async fn acquire_permit(&mut self) -> OwnedSemaphorePermit {
        loop {
            if let Ok(Ok(permit)) = timeout(PERMIT_TIMEOUT, self.permits.clone().acquire_owned()).await {
                return permit;
            }
            self.make_room();
        }
    }

    /// Has every connection that is open now close. Later ones get fresh tokens.
    fn make_room(&mut self) {
        self.close.cancel();
        self.evict.cancel();
        self.close = CancellationToken::new();
        self.evict = CancellationToken::new();
    }

    /// Closes every connection gracefully, and waits for the requests in flight.
    async fn close_all(self) {
        self.close.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
