//! Whether a proxy's TLS certificate is being renewed in time.

use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_tailscale::proxy::certificate::Validity;

use crate::model::*;

/// A timer is set only for a change that is this near. The slow pass over everything finds it by then.
const LONGEST_TIMER: Duration = Duration::from_secs(7 * 86_400);

pub struct StoredCertificate {
    pub domain: String,
    pub validity: Validity,
    /// The replica that renews it.
    pub issuer: String,
    /// An older standalone proxy renews only on a request, so an idle one is never overdue.
    pub is_renewed_unasked: bool,
}

impl StoredCertificate {
    pub fn problem(&self, view: &View, now: Timestamp) -> Option<Problem> {
        let Self { domain, issuer, validity: Validity { end, .. }, .. } = self;
        let first =
            if self.is_renewed_unasked { "" } else { "send it a request, which has it renewed; failing that, " };
        let fix = format_args!("{first}see `kubectl -n {} logs {issuer}` for ACME errors", view.settings.namespace);
        if now >= *end {
            return Some(problem!(CertificateExpired, "the certificate of {domain} expired at {end}; {fix}"));
        }
        (self.is_renewed_unasked && now >= self.validity.overdue_from()).then(|| {
            problem!(CertificateOverdue, "the certificate of {domain} expires at {end}, and was not renewed; {fix}")
        })
    }

    /// How long until its problem changes with time alone.
    pub fn next_change(&self, now: Timestamp) -> Option<Duration> {
        let next = [self.validity.overdue_from(), self.validity.end].into_iter().find(|time| *time > now)?;
        Some(next.duration_since(now).unsigned_abs()).filter(|delay| *delay < LONGEST_TIMER)
    }
}
