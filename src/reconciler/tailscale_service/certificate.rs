//! The Secret in which a group's replicas share one certificate, and their right to it.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::registry::{Offer, Purpose};
use crate::cache::{Object, Secret, View};
use crate::cluster::Kind;
use crate::labels::{self, DOMAIN, MANAGED, PARENT_NAME, PARENT_NAMESPACE, PARENT_TYPE, PROXY_GROUP, SECRET_TYPE};
use crate::problem::{Cause, Problem};
use crate::reconciler::proxy_group::{account, replica_name};
use crate::reconciler::{Child, Family, Plan, Step, rbac};
use crate::writer::Notice;

const KEYS: [&str; 2] = ["tls.crt", "tls.key"];
/// Every new name waits for its certificate, so the wait becomes an Event only after this long.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certificate {
    /// The group has nowhere to store one yet, so it must not order one.
    Unprepared,
    Pending,
    Issued,
}

impl Certificate {
    pub fn of(view: &View, offer: &Offer) -> Self {
        let group = offer.holding.group.clone();
        let found = view.aspect(Kind::Secret, &view.local_name(&offer.domain()), move |secret| {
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
    pub fn problem(self, view: &View, offer: &Offer) -> Option<Problem> {
        if self == Self::Issued {
            return None;
        }
        let issuer = replica_name(&offer.holding.group, 0);
        let lacks_https = |state: &Object| {
            state
                .body::<Secret>()
                .is_some_and(|body| body.state().https_endpoint.as_deref() == Some(crate::proxy::NO_HTTPS))
        };
        if view.aspect(Kind::Secret, &view.local_name(&issuer), lacks_https) == Some(true) {
            let message = "the tailnet issues no certificates; turn on HTTPS on the DNS page of the admin console";
            return Some(Problem::new(Cause::HTTPSNotEnabled, message));
        }
        let message = format_args!(
            "waiting for the certificate of {}; if this stays, check that the tailnet has HTTPS on and see `kubectl -n {} \
             logs {issuer}`",
            offer.domain(),
            view.settings.namespace
        );
        Some(Problem::new(Cause::CertificatePending, message))
    }
}

/// The Secret comes last, so that it stands for all three.
pub fn children(view: &View, holder: &Object, offer: &Offer) -> Vec<Child> {
    let domain = offer.domain();
    let marks = [(MANAGED, "true"), (PROXY_GROUP, &offer.holding.group), (DOMAIN, &labels::shortened(&domain))];
    let family = Family::labelled(labels::from(marks));
    let rule = rbac::secrets_rule(std::slice::from_ref(&domain), &["get", "list", "patch", "update"]);
    let secret = family.child(Kind::Secret, &domain).label(SECRET_TYPE, "certs").label(PARENT_NAME, &*holder.meta.name);
    let secret = match offer.purpose {
        Purpose::ApiServer => secret.label(PARENT_TYPE, "proxygroup"),
        _ => secret.label(PARENT_TYPE, "ingress").label(PARENT_NAMESPACE, &*holder.meta.namespace),
    };
    let secret = secret.initially(json!({ "type": "kubernetes.io/tls", "data": { KEYS[0]: "", KEYS[1]: "" } }));
    rbac::grant(view, &family, &domain, account(&offer.group), rule).into_iter().chain([secret]).collect()
}

/// Tells an Ingress, which has no condition to show it, that its certificate is slow to come.
pub fn reminder(view: &View, holder: &std::sync::Arc<Object>, offer: &Offer) -> Plan {
    let created = view.aspect(Kind::Secret, &view.local_name(&offer.domain()), |secret| secret.meta.creation_timestamp);
    let problem = Certificate::of(view, offer).problem(view, offer);
    let problem = problem.filter(|problem| problem.cause == Cause::CertificatePending && holder.kind == Kind::Ingress);
    let Some((problem, created)) = problem.zip(created.flatten()) else { return Plan::default() };
    match (PATIENCE - Timestamp::now().duration_since(created)).try_into() {
        Ok(rest) => Plan { recheck: Some(rest), ..Plan::default() },
        Err(_) => Plan::of([Step::Notify { about: holder.clone(), notice: Notice::new(problem.cause, problem) }]),
    }
}
