//! Moving callers away at shutdown, while their requests are still answered.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// A drain ends once no connection or request has come for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// A drain ends after this long, even if requests keep coming.
const MAX_DURATION: Duration = Duration::from_secs(10);

/// The time from the signal to shut down until the listener closes.
pub struct Drain {
    shutdown: CancellationToken,
    activity: Notify,
}

impl Drain {
    /// The drain starts when `shutdown` is cancelled.
    pub fn new(shutdown: CancellationToken) -> Self {
        Self { shutdown, activity: Notify::new() }
    }

    pub fn has_started(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    /// Restarts the quiet period, because a connection or request has come.
    pub fn record_activity(&self) {
        if self.has_started() {
            self.activity.notify_one();
        }
    }

    /// Waits for the drain to start, and then to end.
    pub async fn finished(&self) {
        self.shutdown.cancelled().await;
        if timeout(MAX_DURATION, self.wait_until_quiet()).await.is_err() {
            tracing::warn!("admission reviews are still arriving at the end of the drain");
        }
    }

    async fn wait_until_quiet(&self) {
        loop {
            let activity = timeout(QUIET_PERIOD, self.activity.notified()).await;
            if activity.is_err() {
                return;
            }
        }
    }
}
