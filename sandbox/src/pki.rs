//! The sandbox's own certificate authority.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

/// A P-256 key. With rcgen's default, P-384, handshakes would be much of a test's cost.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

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
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        let key = new_key()?;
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

/// A private CA, which stands in for one of cert-manager's issuers.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The files of a TLS Secret, with a new key and a certificate for 90 days that ends then.
    pub fn issue(&self, dns_name: &str, end: Timestamp) -> Result<[(&'static str, String); 3]> {
        let (mut params, key) = (CertificateParams::new([dns_name.to_owned()])?, new_key()?);
        params.not_before = SystemTime::from(end - SignedDuration::from_hours(90 * 24)).into();
        params.not_after = SystemTime::from(end).into();
        let certificate = params.signed_by(&key, &self.0)?;
        Ok([("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem()), ("ca.crt", self.pem())])
    }

    /// That Secret, in the proxies' namespace.
    pub fn secret(&self, name: &str, dns_name: &str, end: Timestamp) -> Result<Value> {
        Ok(json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "metadata": {"name": name, "namespace": crate::NAMESPACE},
            "stringData": BTreeMap::from(self.issue(dns_name, end)?),
        }))
    }
}

/// A self-signed certificate and its key, as PEM.
pub fn certificate(domain: &str, validity: std::ops::Range<Timestamp>) -> Result<[String; 2]> {
    let (mut params, key) = (CertificateParams::new([domain.to_owned()])?, new_key()?);
    [params.not_before, params.not_after] = [validity.start, validity.end].map(|it| SystemTime::from(it).into());
    Ok([params.self_signed(&key)?.pem(), key.serialize_pem()])
}
