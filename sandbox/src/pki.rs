//! The sandbox's own certificate authority.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// A certificate for loopback, which the API server and the proxies in front of it share.
pub(crate) struct Pki {
    pub ca_pem: String,
    pub certificate_pem: String,
    pub key_pem: String,
    pub acceptor: TlsAcceptor,
}

impl Pki {
    pub fn generate() -> Result<Self> {
        Self::also_for(&[])
    }

    /// A certificate that these names and addresses can use too.
    pub fn also_for(others: &[&str]) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "sandbox CA");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let names = ["127.0.0.1", "localhost"].iter().chain(others).map(ToString::to_string).collect::<Vec<_>>();
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        let config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(Self {
            ca_pem: authority.pem(),
            certificate_pem: certificate.pem(),
            key_pem: key.serialize_pem(),
            acceptor: Arc::new(config).into(),
        })
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube builds with")]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A self-signed certificate and its key, as PEM.
pub fn certificate(domain: &str, validity: std::ops::Range<jiff::Timestamp>) -> Result<[String; 2]> {
    let (mut params, key) = (CertificateParams::new([domain.to_owned()])?, KeyPair::generate()?);
    [params.not_before, params.not_after] =
        [validity.start, validity.end].map(|it| std::time::SystemTime::from(it).into());
    Ok([params.self_signed(&key)?.pem(), key.serialize_pem()])
}
