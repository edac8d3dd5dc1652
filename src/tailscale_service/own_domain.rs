//! Serving a Tailscale Service under a domain of one's own too, with a copy of one of its group's certificates.
//!
//! The name's pass makes the copy, and the group then lists the domain in its config. The group keeps its copies current.

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Object};

use super::{Exposure, certificate};
use crate::apply::{Plan, apply};
use crate::base::labels::{OWN_DOMAIN, PROXY_GROUP};
use crate::base::{Problem, problem};
use crate::cache::View;
use crate::group::account;
use crate::group::certificates::{Source, Sources, is_copy};
use crate::records::devices;
use crate::status::Report;
use crate::status::certificate::Renewal;
use crate::workload::image::{self, Feature};
use crate::workload::rbac;

/// The domain that the exposure needs a certificate for. Over plain HTTP, a proxy answers to any name.
pub fn needing_certificate(exposure: &Exposure) -> Option<&str> {
    if exposure.needs_certificate() { exposure.own_domain.as_deref() } else { None }
}

/// Whether the group's config may list the domain.
pub fn can_be_served(view: &View, group: &Cached<ProxyGroup>, sources: &Sources, domain: &str) -> bool {
    group_of_copy(view, Kind::SECRET, domain).as_deref() == Some(group.name()) && !sources.have_dropped(view, domain)
}

/// Whether the exposure needs this certificate Secret, Role or RoleBinding. Another group's may have another source.
pub fn needs(exposure: &Exposure, child: &Object) -> bool {
    needing_certificate(exposure) == Some(&child.meta.name)
        && child.meta.label(PROXY_GROUP) == Some(exposure.group.name())
}

/// The group that the domain's Secret or Role is for, if there is one of ours.
fn group_of_copy(view: &View, kind: Kind, domain: &str) -> Option<String> {
    let group = |copy: &Object| if is_copy(copy) { copy.meta.label(PROXY_GROUP).map(str::to_owned) } else { None };
    view.aspect(kind, &view.local_name(domain), group)?
}

/// Makes the copy, and lets the group read it. What keeps that from being done is for the status to tell.
pub fn plan(view: &View, exposure: &Exposure) -> Plan {
    let Some(domain) = needing_certificate(exposure) else { return Plan::default() };
    let group = &exposure.group;
    let groups = [Kind::ROLE, Kind::SECRET].map(|kind| group_of_copy(view, kind, domain));
    if groups.iter().flatten().any(|other| other != group.name()) {
        return Plan::default();
    }

    let mut child_meta = certificate::child_meta(exposure, domain);
    child_meta.labels.insert(OWN_DOMAIN.into(), "true".into());
    // With the right to write it, the first replica would try to replace the certificate by one of Let's Encrypt's.
    let rules = Vec::from_iter(rbac::secrets_rule(&[domain.into()], &["get"]));
    let mut children = Vec::from(rbac::grant(view, &child_meta, domain, account(group), rules));

    if group_of_copy(view, Kind::SECRET, domain).is_none() {
        let sources = Sources::of(view, group);
        let Ok(source) = source_to_copy(view, group, &sources, domain) else { return Plan::default() };
        let secret = child_meta.child(Kind::SECRET, domain).initially(json!({ "type": "kubernetes.io/tls" }));
        children.push(source.fill(secret));
    }
    apply(view, &exposure.entry.name.subject(), children).map_or_else(Plan::from, Plan::of)
}

/// The source for a new copy, once the group's Pods could serve with it.
fn source_to_copy<'a>(
    view: &View,
    group: &Cached<ProxyGroup>,
    sources: &'a Sources,
    domain: &str,
) -> Result<&'a Source, Problem> {
    let source = sources.for_domain(view, domain)?;
    check_image(view, group)?;
    if !source.is_trusted_by(view, group) {
        return Err(problem!(
            CertificatePending,
            "{domain} is served once every Pod of ProxyGroup {:?} has started with the certificate's CA; if this \
             stays, see that ProxyGroup's Ready condition, and run `tailkeeper refresh` if it runs an older Pod \
             template",
            group.name()
        ));
    }
    Ok(source)
}

fn check_image(view: &View, group: &Cached<ProxyGroup>) -> Result<(), Problem> {
    match image::running(view, group.name()) {
        Some(image) => Feature::OwnDomain.check(&image),
        None => Ok(()),
    }
}

/// Adds what keeps callers from the domain, and when its certificate expires.
pub fn add_obstacles(view: &View, exposure: &Exposure, report: &mut Report) {
    let Some(domain) = needing_certificate(exposure) else { return };
    let group = &exposure.group;
    let sources = Sources::of(view, group);
    if !can_be_served(view, group, &sources, domain) {
        report.obstacles.add(Some(why_not_served(view, group, &sources, domain)));
        return;
    }

    report.obstacles.add(check_image(view, group).err());
    let renewal = Renewal::ByIssuer(group.name().into());
    for certificate in certificate::stored_and_held(view, group.name(), domain, renewal) {
        report.add_certificate(view, &certificate);
    }
}

fn why_not_served(view: &View, group: &Cached<ProxyGroup>, sources: &Sources, domain: &str) -> Problem {
    if let Err(problem) = source_to_copy(view, group, sources, domain) {
        return problem;
    }
    let other = group_of_copy(view, Kind::SECRET, domain).and_then(|name| view.spec::<ProxyGroup>(&name));
    if other.is_some_and(|other| devices::tailnet_of(&other.object) != devices::tailnet_of(&group.object)) {
        return problem!(Invalid, "{domain} is served on another tailnet; choose another name");
    }
    problem!(CertificatePending, "copying the certificate of {domain}")
}
