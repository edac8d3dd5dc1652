//! Whether a proxy's TLS certificate is being renewed in time.

use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_tailscale::proxy::certificate::Validity;

use super::diagnosis::logs_command;
use crate::base::{Problem, problem};
use crate::cache::View;

/// A timer is set only for a change that is this near. A periodic resync sets it for a later one in time.
const LONGEST_TIMER: Duration = Duration::from_secs(7 * 86_400);

/// A certificate that a name may be served with.
pub struct ServedCertificate {
    pub domain: String,
    pub validity: Validity,
    pub renewal: Renewal,
}

/// How a certificate gets replaced.
pub enum Renewal {
    /// The Pod of this name renews it on its own schedule.
    Scheduled(String),
    /// The Pod of this name, an older standalone proxy, renews it only on a request. An idle one is never overdue.
    OnRequest(String),
    /// Whoever has given it to the ProxyGroup of this name renews it.
    ByIssuer(String),
    /// It has been renewed, but the ProxyGroup of this name has Pods from before that, which the operator will replace.
    ByRestart(String),
}

impl ServedCertificate {
    /// Whether the certificate has expired or its renewal is overdue, and the fix.
    pub fn problem(&self, view: &View, now: Timestamp) -> Option<Problem> {
        if now < self.overdue_from() {
            return None;
        }
        let domain = &self.domain;
        let end = self.validity.end;
        let fix = self.fix(view);
        if now >= end {
            return Some(problem!(CertificateExpired, "the certificate of {domain} expired at {end}; {fix}"));
        }

        let state = match self.renewal {
            Renewal::ByRestart(_) => "has been renewed",
            Renewal::Scheduled(_) | Renewal::OnRequest(_) | Renewal::ByIssuer(_) => "was not renewed",
        };
        Some(problem!(CertificateOverdue, "the certificate of {domain} expires at {end}, and {state}; {fix}"))
    }

    /// How long until the certificate becomes overdue or expires, if that is soon enough for a timer.
    pub fn next_change(&self, now: Timestamp) -> Option<Duration> {
        let next = [self.overdue_from(), self.validity.end].into_iter().find(|time| *time > now)?;
        let delay = next.duration_since(now).unsigned_abs();
        if delay < LONGEST_TIMER { Some(delay) } else { None }
    }

    fn overdue_from(&self) -> Timestamp {
        match self.renewal {
            // A proxy renews when a third of the lifetime is left, and checks daily. By a sixth, something is wrong.
            Renewal::Scheduled(_) => self.validity.last_part(6),
            Renewal::OnRequest(_) => self.validity.end,
            // cert-manager renews when a third is left. From then on the first replica orders one of its own, in vain.
            Renewal::ByIssuer(_) => self.validity.last_part(4),
            // Pods are replaced when a twelfth is left.
            Renewal::ByRestart(_) => self.validity.last_part(24),
        }
    }

    fn fix(&self, view: &View) -> String {
        match &self.renewal {
            Renewal::Scheduled(pod) => format!("see {} for ACME errors", logs_command(view, pod)),
            Renewal::OnRequest(pod) => format!(
                "send it a request, which triggers a renewal; failing that, see {} for ACME errors",
                logs_command(view, pod)
            ),
            Renewal::ByIssuer(group) => format!(
                "renew it in the Secret that ProxyGroup {group:?} names; if that is done, see that ProxyGroup's Events \
                 and its Ready condition"
            ),
            Renewal::ByRestart(group) => format!(
                "a Pod of ProxyGroup {group:?} may still hold it, and is replaced once the replicas before it serve; \
                 see that ProxyGroup's Ready condition"
            ),
        }
    }
}
