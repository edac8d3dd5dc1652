//! The runtime under every simulator. It outlives any one test, so that tests can share a sandbox.

use std::{sync::LazyLock, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("sandbox").enable_all().build().expect("start threads")
});

/// How long a wait lasts before it fails: `TAILKEEPER_SANDBOX_PATIENCE` seconds, 60 by default.
pub fn patience() -> Duration {
    let seconds = std::env::var("TAILKEEPER_SANDBOX_PATIENCE").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(60))
}

/// Unlike `Runtime::block_on`, this may also be called from within another runtime.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let _context = RUNTIME.enter();
    futures::executor::block_on(tokio::task::unconstrained(future))
}

/// Blocks on `future`, or gives `None` once [`patience`] runs out.
pub(crate) fn patiently<T>(future: impl Future<Output = T>) -> Option<T> {
    block_on(async { tokio::time::timeout(patience(), future).await.ok() })
}

/// An HTTP client that ignores the proxy settings of the environment, which must not see loopback traffic.
pub(crate) fn loopback_client(ca_pem: Option<&str>) -> anyhow::Result<reqwest::Client> {
    let roots = ca_pem.map(|pem| reqwest::Certificate::from_pem(pem.as_bytes())).transpose()?;
    Ok(client_builder().no_proxy().tls_certs_only(roots).build()?)
}

pub(crate) fn client_builder() -> reqwest::ClientBuilder {
    // An error only means that a provider is installed already.
    let _ = crate::pki::provider().install_default();
    reqwest::Client::builder()
}

/// Background tasks that end when this is dropped.
#[derive(Default)]
pub(crate) struct Tasks(Spawner);

#[derive(Clone, Default)]
pub(crate) struct Spawner(CancellationToken);

impl Spawner {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        RUNTIME.spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

impl std::ops::Deref for Tasks {
    type Target = Spawner;

    fn deref(&self) -> &Spawner {
        &self.0
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.0.0.cancel();
    }
}
