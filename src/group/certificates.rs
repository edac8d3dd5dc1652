//! The certificates that an administrator gives a group for domains of one's own.
//!
//! A proxy reads a domain's certificate from the Secret of that very name. So each domain gets a *copy* of a *source*.

use std::collections::BTreeSet;

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Child, IndexKey, Kind, Object};
use tailkeeper_rules::own_domain::is_covered;
use tailkeeper_tailscale::proxy::own_certificate::{CA_FILE, CERT_FILE, KEY_FILE, OwnCertificate};

use super::replica_names;
use crate::base::{Problem, labels, problem};
use crate::cache::{Secret, View};

/// The annotation of a Pod with the PEM of the private CAs that it trusts. It reads them once, when it starts.
pub const AUTHORITIES: &str = "tailkeeper.dev/authorities";

/// The annotation of a copy with the name of its source.
const SOURCE: &str = "tailkeeper.dev/source";

/// The index of the copies of the group with this name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Copies(pub String);

impl IndexKey for Copies {}

/// Whether this certificate Secret, Role or RoleBinding is for a domain of one's own.
pub fn is_copy(object: &Object) -> bool {
    object.meta.label(labels::OWN_DOMAIN).is_some()
}

/// A Secret that the group names, and that proxies can serve with.
pub struct Source {
    secret: Cached<Secret>,
    pub certificate: OwnCertificate,
}

impl Source {
    /// Makes the Secret a copy of this.
    pub fn fill(&self, copy: Child) -> Child {
        copy.files(self.files()).with(json!({ "metadata": { "annotations": { SOURCE: self.secret.name() } } }))
    }

    pub fn is_copied_in(&self, copy: &Cached<Secret>) -> bool {
        copy.meta().annotation(SOURCE) == Some(self.secret.name())
            && self.files().iter().all(|(file, content)| copy.data.get(file).unwrap_or_default() == *content)
    }

    /// The files of a copy. It has the CA too, so that new Pods trust that for as long as the copy is served.
    fn files(&self) -> [(&'static str, &[u8]); 3] {
        [CERT_FILE, KEY_FILE, CA_FILE].map(|file| (file, self.secret.data.get(file).unwrap_or_default()))
    }

    /// Whether each of the group's Pods has started with this certificate's CA.
    pub fn is_trusted_by(&self, view: &View, group: &Cached<ProxyGroup>) -> bool {
        let Some(authority) = &self.certificate.authority else { return true };
        replica_names(group).all(|replica| {
            let authority = authority.clone();
            let trusts =
                move |pod: &Object| pod.meta.annotation(AUTHORITIES).is_some_and(|all| all.contains(&authority));
            view.aspect(Kind::POD, &view.local_name(&replica), trusts) == Some(true)
        })
    }
}

/// All the Secrets that a group names.
pub struct Sources {
    group: String,
    names: Vec<String>,
    usable: Vec<Source>,
    /// One for each Secret that is missing or cannot be used.
    pub faults: Vec<Problem>,
}

impl Sources {
    pub fn of(view: &View, group: &Cached<ProxyGroup>) -> Self {
        let names = group.certificate_secrets().into_iter().map(Into::into).collect();
        let mut sources = Self { group: group.name().into(), names, usable: Vec::new(), faults: Vec::new() };
        for name in group.certificate_secrets() {
            let about =
                format!("Secret {}/{name}, a certificate of ProxyGroup {:?},", view.settings.namespace, group.name());
            let Some(secret) = view.local::<Secret>(name) else {
                sources
                    .faults
                    .push(problem!(CertificatePending, "{about} does not exist; see whether it is being issued"));
                continue;
            };
            match secret.own_certificate().clone() {
                Ok(certificate) => sources.usable.push(Source { secret, certificate }),
                Err(why) => sources.faults.push(problem!(Invalid, "{about} cannot be used: {why}")),
            }
        }
        sources
    }

    /// The first source that covers the domain and has not expired.
    pub fn for_domain(&self, view: &View, domain: &str) -> Result<&Source, Problem> {
        if self.names.iter().any(|name| name == domain) {
            return Err(problem!(
                Invalid,
                "{domain} is not served, as ProxyGroup {:?} has its certificate in a Secret of that very name, which the \
                 operator needs for itself; have the certificate issued to another Secret, and delete this one",
                self.group
            ));
        }
        let mut expired = None;
        for source in self.covering(domain) {
            if view.is_before(source.certificate.validity.end) {
                return Ok(source);
            }
            expired = Some(source);
        }

        if let Some(Source { secret, certificate }) = expired {
            let (name, end) = (secret.name(), certificate.validity.end);
            return Err(problem!(
                CertificateExpired,
                "the certificate of {domain} expired at {end}; renew it in the Secret {name:?} of ProxyGroup {:?}",
                self.group
            ));
        }
        if let Some(fault) = self.faults.first() {
            return Err(Problem::new(fault.cause, format_args!("{domain} is not served: {fault}")));
        }
        Err(problem!(
            Invalid,
            "{domain} is not served, as no certificate of ProxyGroup {:?} covers it; correct the name, or ask the \
             cluster's administrators for one",
            self.group
        ))
    }

    /// Whether the group has given the domain up. A source that is missing or broken may only be between two versions.
    pub fn have_dropped(&self, view: &View, domain: &str) -> bool {
        if self.covering(domain).next().is_some() {
            return false;
        }
        let source_of = |copy: &Object| copy.meta.annotation(SOURCE).map(str::to_owned);
        let Some(source) = view.aspect(Kind::SECRET, &view.local_name(domain), source_of).flatten() else {
            return true;
        };
        !self.names.contains(&source) || self.usable.iter().any(|usable| usable.secret.name() == source)
    }

    fn covering<'a>(&'a self, domain: &str) -> impl Iterator<Item = &'a Source> {
        self.usable.iter().filter(move |source| is_covered(domain, &source.certificate.dns_names))
    }
}

/// The PEM of the private CAs that a new Pod must trust: those of the sources, and of copies that are yet to follow them.
pub fn authorities(view: &View, group: &Cached<ProxyGroup>) -> String {
    if group.certificate_secrets().is_empty() {
        return String::new();
    }
    let of_copies = view.batched(|| {
        view.summary(&Copies(group.name().into()), |copies| {
            let secrets = copies.iter().filter_map(|copy| copy.body::<Secret>());
            secrets.filter_map(|secret| secret.data.text(CA_FILE).map(str::to_owned)).collect::<BTreeSet<_>>()
        })
    });

    let mut all = BTreeSet::clone(&of_copies);
    for source in Sources::of(view, group).usable {
        all.extend(source.certificate.authority);
    }
    Vec::from_iter(all).join("\n")
}
