//! The time that calls get, so that the command ends within 30 s whatever hangs.

use std::pin::Pin;
use std::time::Duration;

use futures::FutureExt;
use tailkeeper_engine::ApiError;
use tailkeeper_tailscale::api;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

const ONE_CALL: Duration = Duration::from_secs(12);
/// The rest of the 30 s is for a trial key that is still being minted, and for revoking it.
const ALL_CALLS: Duration = Duration::from_secs(20);

/// Why a call has no answer that a check could judge.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error("no answer came in time")]
    TimedOut,
    #[error(transparent)]
    Cluster(#[from] ApiError),
    #[error(transparent)]
    Tailnet(#[from] api::Error),
}

impl CallError {
    /// The status with which the cluster's API server refused the call.
    pub fn cluster_code(&self) -> Option<u16> {
        match self {
            Self::Cluster(error) => error.code(),
            Self::TimedOut | Self::Tailnet(_) => None,
        }
    }
}

pub struct Deadline {
    end: Instant,
    interrupt: CancellationToken,
}

impl Deadline {
    pub fn start(interrupt: CancellationToken) -> Self {
        Self { end: Instant::now() + ALL_CALLS, interrupt }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }

    pub fn has_passed(&self) -> bool {
        self.is_interrupted() || Instant::now() >= self.end
    }

    /// Waits for the work, for as long as one call may take. `None` if that is up, or on Ctrl-C.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        self.wait_at_most(ONE_CALL, Box::pin(work))
    }

    /// Waits for the work, for all the time that is left. `None` if that is up, or on Ctrl-C.
    pub fn wait_long<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        self.wait_at_most(ALL_CALLS, Box::pin(work))
    }

    pub fn call<T, E: Into<CallError>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, CallError>> {
        self.wait(call).map(|answer| answer.ok_or(CallError::TimedOut)?.map_err(Into::into))
    }

    /// The work is boxed, since the futures of all the calls that run side by side would not fit on a stack.
    async fn wait_at_most<F: Future>(&self, limit: Duration, work: Pin<Box<F>>) -> Option<F::Output> {
        if self.has_passed() {
            return None;
        }
        let end = self.end.min(Instant::now() + limit);
        self.interrupt.run_until_cancelled(timeout_at(end, work)).await?.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_that_hang_one_after_another_share_one_limit() {
        let started = Instant::now();
        let deadline = Deadline::start(CancellationToken::new());
        for _ in 0..10 {
            assert!(deadline.wait(std::future::pending::<()>()).await.is_none());
        }
        assert_eq!(started.elapsed().as_secs(), ALL_CALLS.as_secs());
    }
}
