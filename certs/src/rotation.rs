//! One replica's choice of the CA to sign with, and of when to sign again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;

use crate::authority::{Authorities, Authority};
use crate::leaf::Leaf;
use crate::{Error, Settings};

/// The API server learns of a `caBundle` through a watch of its own, a moment after it has stored it.
pub(crate) const FIRST_TRUST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Rotation {
    pub authorities: Authorities,
    /// Since when each CA is known to stand in every `caBundle`.
    injected: HashMap<CertificateDer<'static>, Instant>,
    current: Option<(CertificateDer<'static>, Arc<Leaf>)>,
}

impl Rotation {
    /// Notes that every `caBundle` now equals the bundle of `self.authorities`.
    pub fn note_injected(&mut self, at: Instant) {
        let since =
            |ca: &Authority| (ca.certificate.clone(), self.injected.get(&ca.certificate).copied().unwrap_or(at));
        self.injected = self.authorities.all.iter().map(since).collect();
    }

    /// Whether the API server trusts the current leaf.
    pub fn is_trusted(&self, at: Instant) -> bool {
        self.current.as_ref().is_some_and(|(issuer, _)| self.has_stood(issuer, FIRST_TRUST, at))
    }

    /// A new leaf, if one is due.
    pub fn renew(&mut self, settings: &Settings, now: Timestamp, at: Instant) -> Result<Option<Arc<Leaf>>, Error> {
        let lifetimes = settings.lifetimes;
        let signers = || self.authorities.all.iter().filter(|ca| ca.can_sign(now));
        let settled = signers().rfind(|ca| self.has_stood(&ca.certificate, lifetimes.propagation, at));
        // With none settled, the oldest CA is the one that API servers have known longest.
        let Some(signer) = settled.or_else(|| signers().next()) else { return Ok(None) };

        if let Some((issuer, leaf)) = &self.current
            && leaf.validity.contains(&now)
        {
            let keep = if *issuer == signer.certificate {
                now + lifetimes.leaf / 3 < leaf.validity.end || leaf.validity.end == signer.validity.end
            } else {
                settled.is_none() && self.authorities.all.iter().any(|ca| ca.certificate == *issuer)
            };
            if keep {
                return Ok(None);
            }
        }
        let leaf = Arc::new(signer.sign(settings.dns_names(), now, lifetimes.leaf)?);
        self.current = Some((signer.certificate.clone(), leaf.clone()));
        Ok(Some(leaf))
    }

    fn has_stood(&self, ca: &CertificateDer<'static>, time: Duration, at: Instant) -> bool {
        self.injected.get(ca).is_some_and(|since| at.duration_since(*since) >= time)
    }
}
