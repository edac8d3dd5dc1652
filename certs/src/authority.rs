//! The CAs that the replicas share, and their form in the Secret.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{BasicConstraints, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::leaf::{self, Leaf};
use crate::{Error, Lifetimes};

/// rcgen's default, P-384, makes each handshake many times as costly.
const KEY_ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const CERTIFICATES: &str = "ca.crt";
const KEYS: &str = "ca.key";
const GRACE_END: &str = "keyless-until";
pub(crate) const SECRET_KEYS: [&str; 3] = [CERTIFICATES, KEYS, GRACE_END];

pub(crate) type SecretData = BTreeMap<String, ByteString>;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Authority {
    pub certificate: CertificateDer<'static>,
    pub validity: Range<Timestamp>,
    /// PKCS #8. A CA without a key only vouches for leaves that are still being served.
    key: Option<Vec<u8>>,
}

impl Authority {
    fn generate(now: Timestamp, lifetime: Duration) -> Result<Self, Error> {
        let key = KeyPair::generate_for(KEY_ALGORITHM)?;
        // A name of its own lets a verifier tell it from the CA that it replaces.
        let name = format!("tailkeeper CA {now:.6}");
        let mut parameters = leaf::parameters(&name, Vec::new(), now..now + lifetime)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = parameters.self_signed(&key)?;
        Self::parse(certificate.der(), &[key]).ok_or_else(|| Error::Issue("the new CA cannot be read back".to_owned()))
    }

    fn parse(der: &[u8], keys: &[KeyPair]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok().filter(|(_, parsed)| parsed.is_ca())?;
        let key = keys.iter().find(|key| key.public_key_raw() == &*parsed.public_key().subject_public_key.data);
        Some(Self {
            certificate: der.to_vec().into(),
            validity: leaf::validity(&parsed)?,
            key: key.map(KeyPair::serialize_der),
        })
    }

    pub fn can_sign(&self, now: Timestamp) -> bool {
        self.key.is_some() && self.validity.contains(&now)
    }

    /// The leaf never outlives this CA, so no leaf needs a CA that has expired.
    pub fn sign(&self, dns_names: Vec<String>, now: Timestamp, lifetime: Duration) -> Result<Leaf, Error> {
        let ca_key = KeyPair::try_from(self.key.as_deref().unwrap_or_default())?;
        let issuer = Issuer::from_ca_cert_der(&self.certificate, ca_key)?;
        let mut parameters = leaf::parameters("tailkeeper", dns_names, now..self.validity.end.min(now + lifetime))?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(KEY_ALGORITHM)?;
        let chain = vec![parameters.signed_by(&key, &issuer)?.der().clone()];
        Leaf::new(chain, &PrivatePkcs8KeyDer::from(key.serialize_der()).into()).map_err(|why| Error::Issue(why.into()))
    }
}

/// Every CA that must be trusted, oldest first.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Authorities {
    pub all: Vec<Authority>,
    grace_end: Option<Timestamp>,
}

impl Authorities {
    /// Whatever cannot be read is left out.
    pub fn from_data(data: &SecretData) -> Self {
        let field = |name: &str| data.get(name).map(|bytes| bytes.0.as_slice()).unwrap_or_default();
        let blocks = |name: &str| pem::parse_many(field(name)).unwrap_or_default();
        let keys: Vec<KeyPair> = blocks(KEYS).iter().filter_map(|key| KeyPair::try_from(key.contents()).ok()).collect();
        Self {
            all: blocks(CERTIFICATES).iter().filter_map(|block| Authority::parse(block.contents(), &keys)).collect(),
            grace_end: str::from_utf8(field(GRACE_END)).ok().and_then(|text| text.parse().ok()),
        }
    }

    pub fn to_data(&self) -> SecretData {
        let keys = encode("PRIVATE KEY", self.all.iter().filter_map(|ca| ca.key.as_deref()));
        let grace = self.grace_end.map(|end| (GRACE_END, end.to_string().into_bytes()));
        let fields = [(CERTIFICATES, self.bundle()), (KEYS, keys)].into_iter().chain(grace);
        fields.map(|(name, bytes)| (name.to_owned(), ByteString(bytes))).collect()
    }

    /// The value of `caBundle`.
    pub fn bundle(&self) -> Vec<u8> {
        encode("CERTIFICATE", self.all.iter().map(|ca| ca.certificate.as_ref()))
    }

    /// Whether [`renewed`](Self::renewed) would change anything.
    pub fn is_due(&self, now: Timestamp, lifetimes: Lifetimes) -> bool {
        self.needs_successor(now, lifetimes) || self.all.iter().any(|ca| !self.keeps(ca, now))
    }

    /// What the Secret should hold. `remembered` is what it held before, in case it was emptied or deleted: those CAs
    /// stay trusted for a short grace, without their keys, so deleting the Secret is a safe way to replace a CA.
    pub fn renewed(&self, remembered: &Self, now: Timestamp, lifetimes: Lifetimes) -> Result<Self, Error> {
        let mut next = self.clone();
        if !self.all.iter().any(|ca| ca.can_sign(now)) {
            let known = |ca: &&Authority| self.all.iter().any(|kept| kept.certificate == ca.certificate);
            let lost = remembered.all.iter().filter(|ca| !known(ca)).map(|ca| Authority { key: None, ..ca.clone() });
            next.all.splice(0..0, lost);
            next.grace_end = Some(now + lifetimes.grace());
        }
        next.all = next.all.iter().filter(|ca| next.keeps(ca, now)).cloned().collect();
        if next.all.iter().all(|ca| ca.key.is_some()) {
            next.grace_end = None;
        }
        if next.needs_successor(now, lifetimes) {
            next.all.push(Authority::generate(now, lifetimes.ca)?);
        }
        Ok(next)
    }

    fn keeps(&self, ca: &Authority, now: Timestamp) -> bool {
        now < ca.validity.end && (ca.key.is_some() || self.grace_end.is_some_and(|end| now < end))
    }

    fn needs_successor(&self, now: Timestamp, lifetimes: Lifetimes) -> bool {
        !self.all.iter().any(|ca| ca.can_sign(now) && now + lifetimes.ca / 3 < ca.validity.end)
    }
}

fn encode<'a>(label: &str, blocks: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    blocks.flat_map(|der| pem::encode_config(&Pem::new(label, der), config).into_bytes()).collect()
}
