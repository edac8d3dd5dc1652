//! A certificate that something else issues and the kubelet mounts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tailkeeper_engine::clock;

use crate::error::Complaint;
use crate::leaf::Leaf;
use crate::{Error, Served};

/// Polling sees through the kubelet's symbolic links, which file notifications do not.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Files {
    pub fn load(&self) -> Result<Leaf, Error> {
        let chain = self.chain()?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .map_err(|_| unusable(&self.key, "it holds no unencrypted PEM private key"))?;
        Leaf::new(chain, &key).map_err(|problem| unusable(&self.certificate, problem))
    }

    fn chain(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let chain: Result<_, _> = CertificateDer::pem_slice_iter(&read(&self.certificate)?).collect();
        chain.map_err(|_| unusable(&self.certificate, "its PEM is damaged"))
    }

    /// A pair that cannot be served, as in the middle of a swap, leaves the last good one in place.
    pub fn reload(&self, served: &Served) -> Result<(), Error> {
        let chain = self.chain()?;
        if served.leaf.load().as_ref().is_none_or(|leaf| leaf.key.cert != chain) {
            let leaf = self.load()?;
            tracing::info!(expires = %leaf.validity.end, "reloaded {}", self.certificate.display());
            served.leaf.store(Some(Arc::new(leaf)));
        }
        match &*served.leaf.load() {
            Some(leaf) if leaf.validity.end <= clock::now() => {
                Err(unusable(&self.certificate, format!("it expired at {}", leaf.validity.end)))
            }
            _ => Ok(()),
        }
    }

    pub async fn follow(&self, served: &Served) -> Result<(), Error> {
        let mut fault = Complaint::default();
        loop {
            match self.reload(served) {
                Ok(()) => fault.clear(),
                Err(error) => fault.raise(&error),
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| unusable(path, error.to_string()))
}

fn unusable(path: &Path, problem: impl Into<String>) -> Error {
    Error::File { path: path.to_owned(), problem: problem.into() }
}
