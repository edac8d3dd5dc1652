//! kube-proxy for the webhook's Service. The API server asks here, with HTTP CONNECT, for each connection to a Service.

use std::{
    io,
    net::SocketAddr,
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixListener, UnixStream},
};

use crate::runtime::{Spawner, block_on};

pub(crate) const WEBHOOK_SOCKET: &str = "services.sock";

/// One operator replica.
pub(crate) struct Backend {
    pub addr: SocketAddr,
    pub ready: AtomicBool,
    pub connections: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct WebhookBalancer {
    backends: Mutex<Vec<Weak<Backend>>>,
    /// Connections asked for, whether or not a replica took them.
    pub attempts: AtomicUsize,
}

impl WebhookBalancer {
    pub fn start(tasks: &Spawner, socket: &Path) -> io::Result<Arc<Self>> {
        let listener = block_on(async { UnixListener::bind(socket) })?;
        let balancer = Arc::<Self>::default();
        let (serving, connections) = (balancer.clone(), tasks.clone());
        tasks.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let balancer = serving.clone();
                connections.spawn(async move { drop(balancer.tunnel(stream).await) });
            }
        });
        Ok(balancer)
    }

    pub fn add(&self, addr: SocketAddr) -> Arc<Backend> {
        let backend = Arc::new(Backend { addr, ready: false.into(), connections: 0.into() });
        self.backends.lock().push(Arc::downgrade(&backend));
        backend
    }

    async fn tunnel(&self, stream: UnixStream) -> io::Result<()> {
        let (mut stream, mut line) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut line).await? > "\r\n".len() {}

        let turn = self.attempts.fetch_add(1, Ordering::Relaxed);
        let mut ready: Vec<_> = self.backends.lock().iter().filter_map(Weak::upgrade).collect();
        ready.retain(|backend| backend.ready.load(Ordering::Relaxed));
        let Some(backend) = ready.get(turn % ready.len().max(1)) else {
            return stream.write_all(b"HTTP/1.1 503 No endpoints available\r\n\r\n").await;
        };
        let mut upstream = TcpStream::connect(backend.addr).await?;
        upstream.set_nodelay(true)?;
        backend.connections.fetch_add(1, Ordering::Relaxed);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut stream, &mut upstream).await.map(drop)
    }
}
