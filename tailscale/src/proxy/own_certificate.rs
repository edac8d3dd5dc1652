//! A certificate that an administrator gives the proxies, checked as they will check it.
//!
//! A proxy takes any certificate that it cannot verify for an expired one, and fails each handshake.

use std::time::Duration;

use jiff::Timestamp;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, RootCertStore};
use x509_parser::extensions::GeneralName;

use super::Data;
use super::certificate::Validity;

pub const CERT_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
pub const CA_FILE: &str = "ca.crt";
/// The CAs go into an annotation of the proxies' Pods, whose size is limited.
const MAX_CA_KIB: usize = 10;

/// What is public of a TLS Secret that proxies can serve with.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnCertificate {
    pub validity: Validity,
    pub dns_names: Vec<String>,
    /// The PEM of the private CA that the proxies must trust for it.
    pub authority: Option<String>,
}

/// Why proxies cannot serve with a Secret. The message holds nothing of the key.
#[derive(Clone, Debug, PartialEq, Hash, thiserror::Error)]
pub enum Unusable {
    #[error("its {0} is missing or empty")]
    Missing(&'static str),
    #[error("its {0} cannot be read as PEM")]
    Unreadable(&'static str),
    #[error("its tls.key is not the key of the first certificate in tls.crt")]
    WrongKey,
    #[error("its tls.key is of an unsupported sort; use RSA of 2048 bits or more, P-256, P-384 or Ed25519")]
    UnsupportedKey,
    #[error("its certificate has no DNS name among its subject alternative names")]
    NoNames,
    #[error("its ca.crt is larger than {MAX_CA_KIB} KiB; keep only the CA that has issued the certificate")]
    AuthorityTooLarge,
    #[error("its certificate leads to no public CA; put a private CA in ca.crt, and any intermediate in tls.crt")]
    UnknownIssuer,
    #[error("its certificate does not verify: {0}")]
    Invalid(String),
}

impl OwnCertificate {
    /// Reads and verifies a TLS Secret. One that is not valid `now` is verified as of its nearest valid moment.
    pub fn read(secret: &Data, now: Timestamp) -> Result<Self, Unusable> {
        let chain_pem = secret.text(CERT_FILE).ok_or(Unusable::Missing(CERT_FILE))?;
        let key_pem = secret.text(KEY_FILE).ok_or(Unusable::Missing(KEY_FILE))?;
        let authority = secret.text(CA_FILE);
        if authority.is_some_and(|pem| pem.len() > MAX_CA_KIB * 1024) {
            return Err(Unusable::AuthorityTooLarge);
        }

        let chain = certificates(chain_pem, CERT_FILE)?;
        let validity = Validity::read(chain_pem.as_bytes()).ok_or(Unusable::Unreadable(CERT_FILE))?;
        check_key(&chain, key_pem)?;
        let dns_names = dns_names(&chain[0]).ok_or(Unusable::NoNames)?;
        verify(&chain, authority, now.min(validity.end).max(validity.start))?;
        Ok(Self { validity, dns_names, authority: authority.map(Into::into) })
    }
}

/// At least one.
fn certificates(pem: &str, file: &'static str) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Unusable::Unreadable(file)),
    }
}

fn check_key(chain: &[CertificateDer<'static>], key_pem: &str) -> Result<(), Unusable> {
    let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).map_err(|_| Unusable::Unreadable(KEY_FILE))?;
    match CertifiedKey::from_der(chain.to_vec(), key, &crate::crypto_provider()) {
        Ok(_) => Ok(()),
        Err(rustls::Error::InconsistentKeys(_)) => Err(Unusable::WrongKey),
        Err(rustls::Error::InvalidCertificate(error)) => Err(Unusable::Invalid(error.to_string())),
        Err(_) => Err(Unusable::UnsupportedKey),
    }
}

/// `None` if it has none.
fn dns_names(certificate: &CertificateDer) -> Option<Vec<String>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let mut names = Vec::new();
    for name in &parsed.subject_alternative_name().ok()??.value.general_names {
        if let GeneralName::DNSName(name) = name {
            names.push((*name).to_owned());
        }
    }
    if names.is_empty() { None } else { Some(names) }
}

fn verify(chain: &[CertificateDer<'static>], authority: Option<&str>, at: Timestamp) -> Result<(), Unusable> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    if let Some(pem) = authority {
        roots.add_parsable_certificates(certificates(pem, CA_FILE)?);
    }

    let at = UnixTime::since_unix_epoch(Duration::from_secs(at.as_second().try_into().unwrap_or_default()));
    let algorithms = crate::crypto_provider().signature_verification_algorithms.all;
    let verified = ParsedCertificate::try_from(&chain[0])
        .and_then(|leaf| verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &chain[1..], at, algorithms));
    match verified {
        Ok(()) => Ok(()),
        Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => Err(Unusable::UnknownIssuer),
        Err(error) => Err(Unusable::Invalid(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn authority(name: &str) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    #[test]
    fn a_secret_is_usable_only_if_a_proxy_would_serve_with_it() {
        let new_key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(authority("root"), new_key()).unwrap();
        let intermediate = CertifiedIssuer::signed_by(authority("intermediate"), new_key(), &root).unwrap();
        let key = new_key();
        let issue = |names: &[&str]| {
            let params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
            params.signed_by(&key, &intermediate).unwrap().pem()
        };
        let (leaf, key, ca) = (issue(&["*.corp.example"]), key.serialize_pem(), root.pem());
        let chain = format!("{leaf}{}", intermediate.pem());

        for (chain, key, ca, expected) in [
            (&*chain, &*key, &*ca, None),
            (&chain.replace('\n', "\r\n"), &key, &ca, None),
            (&chain, &key, "", Some(Unusable::UnknownIssuer)),
            (&leaf, &key, &ca, Some(Unusable::UnknownIssuer)),
            (&chain, &new_key().serialize_pem(), &ca, Some(Unusable::WrongKey)),
            (&issue(&["10.0.0.1"]), &key, &ca, Some(Unusable::NoNames)),
            ("", &key, &ca, Some(Unusable::Missing(CERT_FILE))),
            (&key, &key, &ca, Some(Unusable::Unreadable(CERT_FILE))),
            (&chain, &chain, &ca, Some(Unusable::Unreadable(KEY_FILE))),
            (&chain, &key, "text", Some(Unusable::Unreadable(CA_FILE))),
            (&chain, &key, &ca.repeat(40), Some(Unusable::AuthorityTooLarge)),
        ] {
            let secret: Data = [(CERT_FILE, chain), (KEY_FILE, key), (CA_FILE, ca)].into_iter().collect();
            let names = OwnCertificate::read(&secret, Timestamp::now()).map(|certificate| certificate.dns_names);
            assert_eq!(names, expected.map_or(Ok(vec!["*.corp.example".to_owned()]), Err));
        }
    }
}
