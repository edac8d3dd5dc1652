//! The serve config of a standalone Ingress, and what closes in it while the Ingress cannot be applied.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::serve::{Added, Changed, OWN_DOMAIN, Site};
use tailkeeper_tailscale::proxy::to_json;

use super::routes;
use crate::apply::Step;
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{Listener, Problem, problem};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::policy::{findings, selection, tenancy};
use crate::standalone::identity;
use crate::tailscale_service::group_config::GroupConfig;
use crate::tailscale_service::site;

const FUNNEL_FIELD: &str = "AllowFunnel";
/// The size limit of a serve config. A Secret holds 1 MiB, and the proxy stores a second copy in it.
const MAX_KIB: usize = 480;
/// The size limit of a serve config to which closing has added paths that only fail.
const MAX_CLOSED_KIB: usize = MAX_KIB + 8;

/// The serve config that the Ingress asks for, or an empty one while it is revoked. Fails if it is too large.
pub fn file(view: &View, ingress: &Cached<Ingress>) -> Result<Vec<u8>, Problem> {
    let file = file_of(ingress, private_site(view, ingress))?;
    if is_revoked(view, ingress) { Ok(to_json(&Site::default())) } else { Ok(file) }
}

pub fn is_revoked(view: &View, ingress: &Cached<Ingress>) -> bool {
    tenancy::revocation(view, &ingress.object).is_some()
}

/// The Ingress's paths, without Funnel.
fn private_site(view: &View, ingress: &Cached<Ingress>) -> Site {
    site_of(view, ingress, &routes::listeners(ingress, None))
}

/// What the Ingress's own proxy can safely serve of these listeners.
fn site_of(view: &View, ingress: &Cached<Ingress>, listeners: &[Listener]) -> Site {
    let mut site = site::build(view, OWN_DOMAIN, listeners);
    site::close_if_forgeable(view, &identity::name(view, &ingress.object), &mut site);
    site
}

/// The site as a file, with Funnel if the Ingress asks for it. Fails if it is too large.
fn file_of(ingress: &Ingress, mut site: Site) -> Result<Vec<u8>, Problem> {
    if ingress.funnel() {
        site = site.with_funnel();
    }
    let file = to_json(&site);
    if file.len() > MAX_KIB * 1024 {
        return Err(problem!(
            Invalid,
            "spec.rules: the paths take over {MAX_KIB} KiB in the proxy's config; remove some, or split the Ingress"
        ));
    }
    Ok(file)
}

fn child_secrets(view: &View, ingress: &Object) -> impl Iterator<Item = Cached<Secret>> {
    view.members_of_kind::<Secret>(&Index::Children(ingress.subject()))
}

/// The serve config in a Secret. `None` if it has none, or one that cannot be read as a `T`.
fn read_config<T: DeserializeOwned>(secret: &Secret) -> Option<T> {
    let file = secret.data.get(STANDALONE_SERVE_FILE)?;
    serde_json::from_slice(file).ok()
}

fn write_config(secret: &Cached<Secret>, config: &impl Serialize) -> Step {
    let file = BASE64_STANDARD.encode(to_json(config));
    Step::edit(&secret.object, json!({ "data": { STANDALONE_SERVE_FILE: file } }))
}

/// Whether the stored serve config has Funnel open, whatever the Ingress asks for now.
pub fn is_public(view: &View, ingress: &Object) -> bool {
    child_secrets(view, ingress)
        .filter_map(|secret| read_config::<Value>(&secret))
        .any(|config| config.get(FUNNEL_FIELD).is_some())
}

/// Whether the Ingress asks for a login or an allow-list that no proxy enforces.
fn has_ignored_access_control(view: &View, ingress: &Cached<Ingress>) -> bool {
    findings(view, &ingress.object).iter().any(|finding| finding.rule == RuleId::AccessControlIgnored)
}

/// Whether a Funnel that is open may stay open.
fn may_be_public(view: &View, ingress: &Cached<Ingress>) -> bool {
    let asks_for_funnel = ingress.funnel() && !ingress.meta().is_deleting();
    let is_still_served =
        ingress.object.is_ours(view) || selection::deselected_by_setting(view, &ingress.object).is_some();
    asks_for_funnel && is_still_served && !has_ignored_access_control(view, ingress)
}

/// Takes Funnel out of the stored config, unless it may stay open.
///
/// Nothing else changes, so that no other fault can make the write fail.
pub fn close_funnel(view: &View, ingress: &Cached<Ingress>) -> Option<Step> {
    for secret in child_secrets(view, &ingress.object) {
        let Some(mut config) = read_config::<Map<String, Value>>(&secret) else { continue };
        if config.contains_key(FUNNEL_FIELD) && !may_be_public(view, ingress) {
            config.remove(FUNNEL_FIELD);
            return Some(write_config(&secret, &config));
        }
    }
    None
}

/// Empties the stored config. The Pod of a revoked Ingress is deleted too, but may not stop.
fn close_everything(view: &View, ingress: &Object) -> Vec<Step> {
    let empty = Site::default();
    let mut steps = Vec::new();
    for secret in child_secrets(view, ingress) {
        if secret.data.get(STANDALONE_SERVE_FILE).is_some_and(|file| file != to_json(&empty)) {
            steps.push(write_config(&secret, &empty));
        }
    }
    steps
}

/// Keeps the stored paths up to date while the Ingress is refused or waits for something. It never opens Funnel.
///
/// Where it is not safe to follow the spec, this only [`close`]s.
pub fn follow(view: &View, ingress: &Cached<Ingress>) -> Vec<Step> {
    let is_standalone = ingress.mode(&view.settings.ingress_class) == IngressMode::Standalone;
    if !is_standalone || has_ignored_access_control(view, ingress) || is_revoked(view, ingress) {
        return close(view, ingress);
    }
    if routes::is_past_limits(view, ingress) {
        return close(view, ingress);
    }
    let mut wanted = private_site(view, ingress);
    let is_too_large = file_of(ingress, wanted.clone()).is_err();
    if is_too_large {
        return close(view, ingress);
    }
    if is_public(view, &ingress.object) && may_be_public(view, ingress) {
        wanted = wanted.with_funnel();
    }

    let mut steps = Vec::new();
    for secret in child_secrets(view, &ingress.object) {
        let Some(stored_file) = secret.data.get(STANDALONE_SERVE_FILE) else { continue };
        if stored_file != to_json(&wanted) {
            steps.push(write_config(&secret, &wanted));
        }
    }
    steps
}

/// Closes all that the Ingress no longer has open, and opens nothing.
///
/// That includes the paths of a deleted backend, whose address may go to another Service.
pub fn close(view: &View, ingress: &Cached<Ingress>) -> Vec<Step> {
    if is_revoked(view, ingress) {
        return close_everything(view, &ingress.object);
    }

    let mut steps = Vec::new();
    for secret in child_secrets(view, &ingress.object) {
        if let Some(open) = read_config::<Site>(&secret) {
            let closed = closed_site(view, ingress, &open);
            if closed != open {
                steps.push(write_config(&secret, &closed));
            }
        } else if secret.data.get(STANDALONE_SERVE_FILE).is_some()
            && let Some(step) = close_funnel(view, ingress)
        {
            // A newer official operator may have written a config that we cannot read. Funnel can still be closed.
            steps.push(step);
        }
    }
    steps
}

/// The `open` site, with every request failing that the Ingress no longer sends to the same backend.
fn closed_site(view: &View, ingress: &Cached<Ingress>, open: &Site) -> Site {
    let mut wanted = site_of(view, ingress, &routes::listeners_while_on_hold(ingress, OWN_DOMAIN));
    if may_be_public(view, ingress) {
        wanted = wanted.with_funnel();
    }

    let closed = open.closed_to(&wanted, Changed::Fails, Added::Fails);
    if closed != *open && to_json(&closed).len() > MAX_CLOSED_KIB * 1024 {
        // There is no room for an entry for each added path, so the wider path that has its requests fails instead.
        return open.closed_to(&wanted, Changed::Fails, Added::FailsParentPath);
    }
    closed
}

/// What is served for an Ingress now, and would stop under tailkeeper.
pub fn would_stop(view: &View, ingress: &Cached<Ingress>) -> Vec<String> {
    let object = &ingress.object;
    let Some((host, open)) = served_site(view, object) else { return Vec::new() };

    let mut losses = Vec::new();
    if has_ignored_access_control(view, ingress) {
        let loss = if open.has_funnel() { "would lose Funnel, and not be Ready" } else { "would not be Ready" };
        losses.push(format!("{object:?} {loss}, as it has a login or allow-list that no proxy enforces"));
    }
    let wanted = site::build(view, &host, &routes::listeners_while_on_hold(ingress, &host));
    losses.extend(site::diversions(object, &open, &wanted));
    losses
}

/// The host and the site that the Ingress's own proxy serves, or else its ProxyGroup.
fn served_site(view: &View, ingress: &Object) -> Option<(String, Site)> {
    match child_secrets(view, ingress).find_map(|secret| read_config::<Site>(&secret)) {
        Some(site) => Some((OWN_DOMAIN.to_owned(), site)),
        None => GroupConfig::site_of(view, ingress),
    }
}
