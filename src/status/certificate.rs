//! Whether a proxy's TLS certificate is being renewed in time.

use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_tailscale::proxy::certificate::Validity;

use crate::base::{Problem, problem};
use crate::cache::View;

/// A timer is set only for a change that is this near. The slow pass over everything finds it by then.
const LONGEST_TIMER: Duration = Duration::from_secs(7 * 86_400);

/// A certificate that a name may be served with.
pub struct ServedCertificate {
    pub domain: String,
    pub validity: Validity,
    pub renewal: Renewal,
}

/// How it gets its successor.
pub enum Renewal {
    /// This Pod renews it.
    Unasked(String),
    /// An older standalone proxy renews only on a request, so an idle one is never overdue.
    OnRequest(String),
    /// It has been renewed, and this group has Pods from before that, which the operator is to replace.
    ByRestart(String),
}

impl ServedCertificate {
    fn overdue_from(&self) -> Timestamp {
        match self.renewal {
            // A proxy renews when a third of the lifetime is left, and looks daily. By half of that, something is wrong.
            Renewal::Unasked(_) => self.validity.last_part(6),
            Renewal::OnRequest(_) => self.validity.end,
            // Pods are replaced when a twelfth is left.
            Renewal::ByRestart(_) => self.validity.last_part(24),
        }
    }

    pub fn problem(&self, view: &View, now: Timestamp) -> Option<Problem> {
        if now < self.overdue_from() {
            return None;
        }
        let Self { domain, validity: Validity { end, .. }, renewal } = self;
        let logs = |pod| format!("see `kubectl -n {} logs {pod}` for ACME errors", view.settings.namespace);
        let fix = match renewal {
            Renewal::Unasked(pod) => logs(pod),
            Renewal::OnRequest(pod) => format!("send it a request, which has it renewed; failing that, {}", logs(pod)),
            Renewal::ByRestart(group) => format!(
                "a Pod of ProxyGroup {group:?} may still hold it, and is replaced once the replicas before it serve; \
                 see that group's Ready condition"
            ),
        };
        if now >= *end {
            return Some(problem!(CertificateExpired, "the certificate of {domain} expired at {end}; {fix}"));
        }
        let state = if matches!(renewal, Renewal::ByRestart(_)) { "has been renewed" } else { "was not renewed" };
        Some(problem!(CertificateOverdue, "the certificate of {domain} expires at {end}, and {state}; {fix}"))
    }

    /// How long until its problem changes with time alone.
    pub fn next_change(&self, now: Timestamp) -> Option<Duration> {
        let next = [self.overdue_from(), self.validity.end].into_iter().find(|time| *time > now)?;
        Some(next.duration_since(now).unsigned_abs()).filter(|delay| *delay < LONGEST_TIMER)
    }
}
