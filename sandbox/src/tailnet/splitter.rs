//! One URL serves both the HTTP API and the control protocol. Real nodes' connections go on to a real control server.

use std::{net::SocketAddr, sync::OnceLock};

use tokio::net::TcpStream;

/// The control server for real nodes, once there is one.
#[derive(Default)]
pub(super) struct Splitter(pub OnceLock<SocketAddr>);

impl Splitter {
    /// Gives the connection back unless it is for the control server. A node keeps its connections for control alone.
    pub async fn split(&self, mut client: TcpStream) -> Option<TcpStream> {
        let Some(control) = self.0.get() else { return Some(client) };
        let mut start = [0; 16];
        client.peek(&mut start).await.ok()?;
        if ![&b"GET /key"[..], b"POST /ts2021"].iter().any(|request| start.starts_with(request)) {
            return Some(client);
        }
        let _ = tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(control).await.ok()?).await;
        None
    }
}
