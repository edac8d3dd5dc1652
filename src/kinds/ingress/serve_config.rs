//! The serve config of a standalone Ingress, and what closes in it while the Ingress cannot be applied.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::serve::{Added, Changed, OWN_DOMAIN, Site};
use tailkeeper_tailscale::proxy::to_json;

use super::routes;
use crate::apply::Step;
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{Problem, problem};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::policy::{findings, selection};
use crate::tailscale_service::group_config::GroupConfig;
use crate::tailscale_service::site;

const FUNNEL_FIELD: &str = "AllowFunnel";
/// A Secret holds 1 MiB, and the proxy stores a second copy in it.
const MOST_KIB: usize = 480;
/// What paths that only fail may add to that.
const MOST_CLOSED_KIB: usize = MOST_KIB + 8;

/// The file, unless it is too large.
pub fn file(view: &View, ingress: &Ingress) -> Result<Vec<u8>, Problem> {
    let site = site::build(view, OWN_DOMAIN, &routes::listeners(ingress, None));
    let file = to_json(&if ingress.funnel() { site.with_funnel() } else { site });
    if file.len() > MOST_KIB * 1024 {
        return Err(problem!(
            Invalid,
            "spec.rules: the paths take over {MOST_KIB} KiB in the proxy's config; remove some, or split the Ingress"
        ));
    }
    Ok(file)
}

fn secrets(view: &View, ingress: &Object) -> impl Iterator<Item = Cached<Secret>> {
    view.members_of_kind::<Secret>(&Index::Children(ingress.subject()))
}

fn stored<T: serde::de::DeserializeOwned>(secret: &Secret) -> Option<T> {
    serde_json::from_slice(secret.data.get(STANDALONE_SERVE_FILE)?).ok()
}

fn write(secret: &Cached<Secret>, config: &impl serde::Serialize) -> Step {
    Step::edit(&secret.object, json!({ "data": { STANDALONE_SERVE_FILE: BASE64_STANDARD.encode(to_json(config)) } }))
}

/// Whether the serve config has Funnel open, whatever the Ingress asks for now.
pub fn is_public(view: &View, ingress: &Object) -> bool {
    secrets(view, ingress)
        .filter_map(|secret| stored::<Value>(&secret))
        .any(|config| config.get(FUNNEL_FIELD).is_some())
}

fn drops_access_control(view: &View, ingress: &Cached<Ingress>) -> bool {
    findings(view, &ingress.object).iter().any(|finding| finding.rule == RuleId::AccessControlIgnored)
}

fn may_be_public(view: &View, ingress: &Cached<Ingress>) -> bool {
    let is_asked = ingress.funnel() && !ingress.meta().is_deleting();
    let is_ours = ingress.object.is_ours(view) || selection::lost(view, &ingress.object).is_some();
    is_asked && is_ours && !drops_access_control(view, ingress)
}

/// Takes Funnel out of the stored config and changes nothing else, so that no other fault can make the write fail.
pub fn close_funnel(view: &View, ingress: &Cached<Ingress>) -> Option<Step> {
    secrets(view, &ingress.object).find_map(|secret| {
        let mut config: Map<String, Value> = stored(&secret)?;
        (config.remove(FUNNEL_FIELD).is_some() && !may_be_public(view, ingress)).then(|| write(&secret, &config))
    })
}

/// For an Ingress that is refused or waits for something. Its paths stay true, as far as that is safe.
pub fn follow(view: &View, ingress: &Cached<Ingress>) -> Vec<Step> {
    let is_standalone = ingress.mode(&view.settings.ingress_class) == IngressMode::Standalone;
    if !is_standalone || drops_access_control(view, ingress) || file(view, ingress).is_err() {
        return close(view, ingress);
    }
    let wanted = site::build(view, OWN_DOMAIN, &routes::listeners(ingress, None));
    let stays_public = is_public(view, &ingress.object) && may_be_public(view, ingress);
    let wanted = if stays_public { wanted.with_funnel() } else { wanted };
    let is_outdated =
        |secret: &Cached<Secret>| secret.data.get(STANDALONE_SERVE_FILE).is_some_and(|file| file != to_json(&wanted));
    secrets(view, &ingress.object).filter(is_outdated).map(|secret| write(&secret, &wanted)).collect()
}

/// Closes all that the Ingress no longer has open, and opens nothing. A deleted backend's address may go to another Service.
pub fn close(view: &View, ingress: &Cached<Ingress>) -> Vec<Step> {
    let mut steps = Vec::new();
    for secret in secrets(view, &ingress.object) {
        let Some(open) = stored::<Site>(&secret) else {
            // A newer official operator has written what we cannot read.
            steps.extend(close_funnel(view, ingress));
            continue;
        };
        let wanted = site::build(view, OWN_DOMAIN, &routes::while_held(ingress, OWN_DOMAIN));
        let wanted = if may_be_public(view, ingress) { wanted.with_funnel() } else { wanted };
        let mut closed = open.closed_to(&wanted, Changed::Fails, Added::Fails);
        if closed != open && to_json(&closed).len() > MOST_CLOSED_KIB * 1024 {
            closed = open.closed_to(&wanted, Changed::Fails, Added::FailsWiderPath);
        }
        if closed != open {
            steps.push(write(&secret, &closed));
        }
    }
    steps
}

/// What is served for an Ingress now, and would stop under tailkeeper.
pub fn would_stop(view: &View, ingress: &Cached<Ingress>) -> Vec<String> {
    let object = &ingress.object;
    let standalone = secrets(view, object).find_map(|secret| Some((OWN_DOMAIN.to_owned(), stored(&secret)?)));
    let Some((host, open)) = standalone.or_else(|| GroupConfig::site_of(view, object)) else { return Vec::new() };
    let mut losses = Vec::new();
    if drops_access_control(view, ingress) {
        let loss = if open.has_funnel() { "would lose Funnel, and not be Ready" } else { "would not be Ready" };
        losses.push(format!("{object:?} {loss}, as it has a login or allow-list that no proxy enforces"));
    }
    let wanted = site::build(view, &host, &routes::while_held(ingress, &host));
    losses.extend(site::diversions(object, &open, &wanted));
    losses
}
