//! A serving certificate with its key.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{CertificateParams, DistinguishedName, DnType};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

use crate::Error;

/// Certificates start this far in the past, as the clocks of a cluster's API servers may differ.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(crate) struct Leaf {
    pub key: Arc<CertifiedKey>,
    pub validity: Range<Timestamp>,
}

impl Leaf {
    /// The error completes "cannot serve FILE: …".
    pub fn new(chain: Vec<CertificateDer<'static>>, key: &PrivateKeyDer<'_>) -> Result<Self, &'static str> {
        let first = chain.first().ok_or("it holds no PEM certificate")?;
        let validity = x509_parser::parse_x509_certificate(first).ok().and_then(|(_, parsed)| validity(&parsed));
        let validity = validity.ok_or("it is not an X.509 certificate")?;
        let key = any_supported_type(key).map_err(|_| "its key is not RSA, P-256, P-384 or Ed25519")?;
        let key = CertifiedKey::new(chain, key);
        key.keys_match().map_err(|_| "the key does not belong to this certificate")?;
        Ok(Self { key: Arc::new(key), validity })
    }
}

pub(crate) fn validity(certificate: &x509_parser::certificate::X509Certificate<'_>) -> Option<Range<Timestamp>> {
    let validity = certificate.validity();
    // "Never" is written as the last second of the year 9999, just past what a Timestamp holds.
    let end = Timestamp::from_second(validity.not_after.timestamp()).unwrap_or(Timestamp::MAX);
    Some(Timestamp::from_second(validity.not_before.timestamp()).ok()?..end)
}

/// What a CA and a leaf have in common.
pub(crate) fn parameters(
    name: &str,
    dns_names: Vec<String>,
    life: Range<Timestamp>,
) -> Result<CertificateParams, Error> {
    let convert = |at: Timestamp| {
        OffsetDateTime::from_unix_timestamp(at.as_second()).map_err(|error| Error::Issue(error.to_string()))
    };
    let mut parameters = CertificateParams::new(dns_names)?;
    parameters.not_before = convert(life.start - CLOCK_SKEW)?;
    parameters.not_after = convert(life.end)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    Ok(parameters)
}
