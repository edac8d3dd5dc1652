//! The Secret in which a group's replicas share one certificate, and their right to it.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_engine::{Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::NO_HTTPS;

use super::Exposure;
use crate::apply::{Plan, Step};
use crate::base::labels::{
    self, DOMAIN, MANAGED, PARENT_NAME, PARENT_NAMESPACE, PARENT_TYPE, PROXY_GROUP, SECRET_TYPE,
};
use crate::base::{Cause, Problem, problem, replica_name, warning};
use crate::cache::{ObjectExt, Secret, View};
use crate::group::account;
use crate::records::NameEntry;
use crate::records::certificates::HeldCertificates;
use crate::status::certificate::{Renewal, ServedCertificate};
use crate::workload::rbac;

const KEYS: [&str; 2] = ["tls.crt", "tls.key"];
/// Every new name waits for its certificate, so the wait becomes an Event only after this long.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Certificate {
    /// The group has nowhere to store one yet, so it must not order one.
    Unprepared,
    Pending,
    Issued,
}

impl Certificate {
    pub fn of(view: &View, exposure: &Exposure) -> Self {
        let group = exposure.entry.group.clone();
        let found = view.aspect(Kind::SECRET, &view.local_name(&exposure.domain()), move |secret| {
            let is_filled =
                |body: &Secret| KEYS.iter().all(|key| body.data.get(key).is_some_and(|pem| !pem.is_empty()));
            match secret.body::<Secret>() {
                _ if secret.meta.label(PROXY_GROUP) != Some(&group) => Self::Unprepared,
                Some(body) if is_filled(&body) => Self::Issued,
                _ => Self::Pending,
            }
        });
        found.unwrap_or(Self::Unprepared)
    }

    /// Why there is no certificate, if there is none.
    pub fn problem(self, view: &View, exposure: &Exposure) -> Option<Problem> {
        if self == Self::Issued || !exposure.needs_certificate() {
            return None;
        }
        let issuer = replica_name(&exposure.entry.group, 0);
        let lacks_https = |state: &Object| {
            state.body::<Secret>().is_some_and(|body| body.state().https_endpoint.as_deref() == Some(NO_HTTPS))
        };
        if view.aspect(Kind::SECRET, &view.local_name(&issuer), lacks_https) == Some(true) {
            let message = "the tailnet issues no certificates; turn on HTTPS on the DNS page of the admin console";
            return Some(Problem::new(Cause::HTTPSNotEnabled, message));
        }
        Some(problem!(
            CertificatePending,
            "waiting for the certificate of {}; if this stays, check that the tailnet has HTTPS on and see `kubectl -n {} \
             logs {issuer}`",
            exposure.domain(),
            view.settings.namespace
        ))
    }
}

/// The stored certificate, if it can be read, and any earlier one that a replica may still hold.
pub fn served(view: &View, exposure: &Exposure) -> Vec<ServedCertificate> {
    if !exposure.needs_certificate() {
        return Vec::new();
    }
    let (domain, NameEntry { name, group, .. }) = (exposure.domain(), &exposure.entry);
    let stored = view.aspect(Kind::SECRET, &view.local_name(&domain), |secret| secret.body::<Secret>()?.certificate());
    let Some(Some(stored)) = stored else { return Vec::new() };
    let renewal = Renewal::Unasked(replica_name(group, 0));
    let mut served = vec![ServedCertificate { domain: domain.clone(), validity: stored, renewal }];
    if let Some(held) = HeldCertificates::earliest(view, group, name)
        && held.end < stored.end
    {
        served.push(ServedCertificate { domain, validity: held, renewal: Renewal::ByRestart(group.clone()) });
    }
    served
}

/// The Secret comes last, so that it stands for all three.
pub fn children(view: &View, exposure: &Exposure) -> Vec<Child> {
    let (holder, domain) = (&exposure.holder, exposure.domain());
    let marks = [(MANAGED, "true"), (PROXY_GROUP, &exposure.entry.group), (DOMAIN, &labels::shortened(&domain))];
    let child_meta = ChildMeta::labelled(labels::from(marks));
    let rule = rbac::secrets_rule(std::slice::from_ref(&domain), &["get", "list", "patch", "update"]);
    let secret =
        child_meta.child(Kind::SECRET, &domain).label(SECRET_TYPE, "certs").label(PARENT_NAME, &*holder.meta.name);
    let secret = secret.label(PARENT_TYPE, holder.kind.name.to_ascii_lowercase());
    let secret =
        if holder.kind.is_namespaced { secret.label(PARENT_NAMESPACE, &*holder.meta.namespace) } else { secret };
    let secret = secret.initially(json!({ "type": "kubernetes.io/tls", "data": { KEYS[0]: "", KEYS[1]: "" } }));
    let [role, binding] = rbac::grant(view, &child_meta, &domain, account(&exposure.group), Vec::from_iter(rule));
    vec![role, binding, secret]
}

/// Tells an object that has no condition to show it that its certificate is slow to come.
pub fn reminder(view: &View, exposure: &Exposure) -> Plan {
    let holder = &exposure.holder;
    let created =
        view.aspect(Kind::SECRET, &view.local_name(&exposure.domain()), |secret| secret.meta.creation_timestamp);
    let problem = Certificate::of(view, exposure).problem(view, exposure);
    let problem = problem.filter(|problem| problem.cause == Cause::CertificatePending && !holder.has_ready_condition());
    let Some((problem, created)) = problem.zip(created.flatten()) else { return Plan::default() };
    match (PATIENCE - Timestamp::now().duration_since(created)).try_into() {
        Ok(rest) => Plan::after(rest),
        Err(_) => Plan::of([Step::Warn(holder.clone(), warning(problem.cause, problem))]),
    }
}
