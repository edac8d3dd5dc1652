//! Serving certificates for an admission webhook that never need a person.
//!
//! Either the replicas share a CA in a Secret, each signs its own leaf in memory and all keep `caBundle` right, or a
//! mounted certificate is served and reloaded when it changes.
//!
//! This crate is internal: its items may change in any release.

mod authority;
mod cluster;
mod error;
mod leaf;
mod managed;
mod mounted;
mod rotation;
mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tailkeeper_engine::clock;
use tokio_util::sync::CancellationToken;

pub use error::Error;
pub use settings::{Lifetimes, Settings};

use cluster::Cluster;
use leaf::Leaf;
use mounted::Files;

/// The certificate that this process serves. Clones share it.
#[derive(Clone)]
pub struct Certificates {
    served: Arc<Served>,
    source: Arc<Source>,
}

enum Source {
    Managed(Box<Cluster>),
    Mounted(Files),
}

impl Certificates {
    /// Serves nothing until [`run`](Self::run) has read or made the CA.
    pub fn self_managed(client: kube::Client, settings: Settings) -> Self {
        Self { served: Arc::default(), source: Arc::new(Source::Managed(Box::new(Cluster::new(client, settings)))) }
    }

    /// Serves a PEM certificate chain and key. Something else must put their CA in `caBundle`.
    pub fn mounted(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Result<Self, Error> {
        let files = Files { certificate: certificate.into(), key: key.into() };
        let served = Served { leaf: ArcSwapOption::from_pointee(files.load()?), trusted: AtomicBool::new(true) };
        Ok(Self { served: Arc::new(served), source: Arc::new(Source::Mounted(files)) })
    }

    pub fn resolver(&self) -> Arc<dyn ResolvesServerCert> {
        self.served.clone()
    }

    /// Whether an unexpired certificate is served and the API server has been told to trust it.
    pub fn is_ready(&self) -> bool {
        self.served.trusted.load(Ordering::Acquire) && self.expires().is_some_and(|end| clock::now() < end)
    }

    /// When the certificate being served expires.
    pub fn expires(&self) -> Option<Timestamp> {
        self.served.leaf.load().as_ref().map(|leaf| leaf.validity.end)
    }

    /// Keeps the certificate fresh until `stop`. Fails only for a fault at start that waiting cannot cure, such as a
    /// missing permission; any other is logged once and retried.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), Error> {
        let work = async {
            match &*self.source {
                Source::Managed(cluster) => managed::maintain(cluster, &self.served).await,
                Source::Mounted(files) => files.follow(&self.served).await,
            }
        };
        stop.run_until_cancelled(work).await.unwrap_or(Ok(()))
    }
}

#[derive(Debug, Default)]
struct Served {
    leaf: ArcSwapOption<Leaf>,
    /// Never goes back to false: a wiped `caBundle` hits every replica alike, and emptying the Service cures nothing.
    trusted: AtomicBool,
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.leaf.load().as_ref().map(|leaf| leaf.key.clone())
    }
}
