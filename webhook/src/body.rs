//! Reading a request's body, with bounds on time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http_body_util::{BodyExt, LengthLimitError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::refusal::Refusal;

/// For the whole body, the wait for a permit included. This is not a layer: tower-http's `TimeoutLayer` would also cut
/// the review short, and its body timeouts do not run during that wait.
const BODY_TIMEOUT: Duration = Duration::from_secs(4);
/// A body above this size needs a permit, which bounds memory and keeps it out of the way of ordinary ones.
const LARGE_BODY_BYTES: usize = 64 << 10;
const MAX_LARGE_BODIES: usize = 2;

/// A whole request body, in memory.
pub struct BufferedBody {
    bytes: Vec<u8>,
    /// A large body holds its permit until it is dropped.
    permit: Option<OwnedSemaphorePermit>,
}

impl BufferedBody {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_large(&self) -> bool {
        self.permit.is_some()
    }
}

/// Reads bodies, and only a few large ones at once. Clones share that limit.
#[derive(Clone)]
pub struct BodyReader {
    large_body_permits: Arc<Semaphore>,
}

impl BodyReader {
    pub fn new() -> Self {
        Self { large_body_permits: Arc::new(Semaphore::new(MAX_LARGE_BODIES)) }
    }

    pub async fn read(&self, body: Body) -> Result<BufferedBody, Refusal> {
        timeout(BODY_TIMEOUT, self.read_to_end(body)).await.map_err(|_| Refusal::TimedOut)?
    }

    async fn read_to_end(&self, mut body: Body) -> Result<BufferedBody, Refusal> {
        let mut bytes = Vec::new();
        let mut permit = None;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(refusal_for)?;
            let Some(chunk) = frame.data_ref() else {
                continue;
            };
            if permit.is_none() && bytes.len() + chunk.len() > LARGE_BODY_BYTES {
                let permits = self.large_body_permits.clone();
                permit = Some(permits.acquire_owned().await.map_err(|_| Refusal::Internal)?);
            }
            bytes.extend_from_slice(chunk);
        }
        Ok(BufferedBody { bytes, permit })
    }
}

fn refusal_for(error: axum::Error) -> Refusal {
    if error.into_inner().is::<LengthLimitError>() { Refusal::TooLarge } else { Refusal::Truncated }
}
