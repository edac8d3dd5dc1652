//! The Secret in which a group's replicas share one certificate, and their right to it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use serde_json::json;
use tailkeeper_engine::{Child, ChildMeta, Kind, Object, clock};
use tailkeeper_tailscale::proxy::NO_HTTPS;
use tailkeeper_tailscale::proxy::own_certificate::{CERT_FILE, KEY_FILE};

use super::Exposure;
use crate::apply::{Plan, Step};
use crate::base::labels::{
    self, DOMAIN, MANAGED, PARENT_NAME, PARENT_NAMESPACE, PARENT_TYPE, PROXY_GROUP, SECRET_TYPE,
};
use crate::base::{Cause, Problem, problem, replica_name, warning};
use crate::cache::{ObjectExt, Secret, View};
use crate::group::account;
use crate::records::certificates::HeldCertificates;
use crate::status::certificate::{Renewal, ServedCertificate};
use crate::workload::rbac;

/// Every new name waits for its certificate, so the wait becomes an Event only after this long.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(10);

/// How far the certificate of a Tailscale Service has come.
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
        let secret_name = view.local_name(&exposure.domain());
        view.aspect(Kind::SECRET, &secret_name, move |secret| Self::in_secret(secret, &group))
            .unwrap_or(Self::Unprepared)
    }

    fn in_secret(secret: &Object, group: &str) -> Self {
        if secret.meta.label(PROXY_GROUP) != Some(group) {
            return Self::Unprepared;
        }
        let Some(secret) = secret.body::<Secret>() else { return Self::Pending };
        let has = |key| secret.data.get(key).is_some_and(|pem| !pem.is_empty());
        if has(CERT_FILE) && has(KEY_FILE) { Self::Issued } else { Self::Pending }
    }

    /// Why there is no certificate, if there is none.
    pub fn problem(self, view: &View, exposure: &Exposure) -> Option<Problem> {
        if self == Self::Issued || !exposure.needs_certificate() {
            return None;
        }
        // The first replica orders the certificates.
        let issuer = replica_name(&exposure.entry.group, 0);
        if view.aspect(Kind::SECRET, &view.local_name(&issuer), reports_no_https) == Some(true) {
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

/// Whether a proxy's state Secret says that its tailnet has HTTPS turned off.
fn reports_no_https(state: &Object) -> bool {
    state.body::<Secret>().is_some_and(|secret| secret.state().https_endpoint.as_deref() == Some(NO_HTTPS))
}

/// The certificates that the MagicDNS name may be served with.
pub fn served(view: &View, exposure: &Exposure) -> Vec<ServedCertificate> {
    if !exposure.needs_certificate() {
        return Vec::new();
    }
    let group = &exposure.entry.group;
    stored_and_held(view, group, &exposure.domain(), Renewal::Scheduled(replica_name(group, 0)))
}

/// The domain's stored certificate, if it can be read, and any earlier one that a replica may still hold.
pub fn stored_and_held(view: &View, group: &str, domain: &str, renewal: Renewal) -> Vec<ServedCertificate> {
    let stored = view.aspect(Kind::SECRET, &view.local_name(domain), |secret| {
        Some((HeldCertificates::key(&secret.meta).to_owned(), secret.body::<Secret>()?.certificate()?))
    });
    let Some((key, stored)) = stored.flatten() else { return Vec::new() };

    let mut served = vec![ServedCertificate { domain: domain.into(), validity: stored, renewal }];
    if let Some(held) = HeldCertificates::earliest(view, group, key)
        && held.end < stored.end
    {
        served.push(ServedCertificate {
            domain: domain.into(),
            validity: held,
            renewal: Renewal::ByRestart(group.into()),
        });
    }
    served
}

/// A certificate and its private key, in PEM. It has no `Debug`, since it is secret.
#[derive(Default)]
pub struct KeyPair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// The certificate's Role, RoleBinding and Secret. The Secret comes last, so that its existence implies the others'.
///
/// A new Secret starts with `initial`. If that is empty, the group orders a certificate.
pub fn children(view: &View, exposure: &Exposure, initial: &KeyPair) -> Vec<Child> {
    let domain = exposure.domain();
    let child_meta = child_meta(exposure, &domain);

    let mut rules = Vec::new();
    if let Some(rule) = rbac::secrets_rule(std::slice::from_ref(&domain), &["get", "list", "patch", "update"]) {
        rules.push(rule);
    }
    let [role, binding] = rbac::grant(view, &child_meta, &domain, account(&exposure.group), rules);
    vec![role, binding, secret(&child_meta, &domain, &exposure.holder, initial)]
}

/// The labels that make the objects of a domain's certificate children of the name.
pub fn child_meta(exposure: &Exposure, domain: &str) -> ChildMeta {
    ChildMeta::labelled(labels::from([
        (MANAGED, "true"),
        (PROXY_GROUP, &exposure.entry.group),
        (DOMAIN, &labels::shortened(domain)),
    ]))
}

/// The Secret that the group's replicas store the certificate in.
fn secret(child_meta: &ChildMeta, domain: &str, holder: &Object, initial: &KeyPair) -> Child {
    let mut secret = child_meta
        .child(Kind::SECRET, domain)
        .label(SECRET_TYPE, "certs")
        .label(PARENT_NAME, &*holder.meta.name)
        .label(PARENT_TYPE, holder.kind.name.to_ascii_lowercase());
    if holder.kind.is_namespaced {
        secret = secret.label(PARENT_NAMESPACE, &*holder.meta.namespace);
    }
    let data = json!({ CERT_FILE: BASE64_STANDARD.encode(&initial.certificate), KEY_FILE: BASE64_STANDARD.encode(&initial.key) });
    secret.initially(json!({ "type": "kubernetes.io/tls", "data": data }))
}

/// An Event that the certificate is overdue, or a requeue for when it will be, if the holder has no condition to show it.
pub fn warn_if_overdue(view: &View, exposure: &Exposure) -> Plan {
    let holder = &exposure.holder;
    let secret_name = view.local_name(&exposure.domain());
    let created = view.aspect(Kind::SECRET, &secret_name, |secret| secret.meta.creation_timestamp);

    let Some(problem) = Certificate::of(view, exposure).problem(view, exposure) else { return Plan::default() };
    if problem.cause != Cause::CertificatePending || holder.has_ready_condition() {
        return Plan::default();
    }
    let Some(created) = created.flatten() else { return Plan::default() };

    let time_left = OVERDUE_AFTER - clock::now().duration_since(created);
    // Only a negative time does not convert.
    match Duration::try_from(time_left) {
        Ok(time_left) => Plan::after(time_left),
        Err(_) => Plan::of([Step::Warn(holder.clone(), warning(problem.cause, problem))]),
    }
}
