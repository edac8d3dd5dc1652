//! An Ingress gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_tailscale::proxy::serve::{OWN_DOMAIN, Site};
use tailkeeper_tailscale::proxy::to_json;

use super::routes;
use crate::model::exposure::listener;
use crate::model::report::load_balancer::has_our_address;
use crate::model::standalone::template::SERVE_FILE;
use crate::model::standalone::{ProxyRole, StandaloneProxy, identity};
use crate::model::*;

const FUNNEL_FIELD: &str = "AllowFunnel";

impl Parent for Ingress {
    fn blueprint(view: &View, ingress: &Cached<Self>) -> Result<Blueprint, Problem> {
        match ingress.mode(&view.settings.ingress_class) {
            IngressMode::NotOurs => Ok(Blueprint::default()),
            IngressMode::Standalone => standalone(view, ingress),
            IngressMode::Group { .. } => exposure::blueprint(view, &ingress.object),
        }
    }

    fn urgent_edits(view: &View, ingress: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = Plan::of(correct_serve_config(view, ingress, is_blocked));
        plan.absorb(exposure::look_ahead(view, &ingress.object));
        plan
    }

    fn still_needs(view: &View, ingress: &Object, finalizer: &str) -> bool {
        let is_dropped = !ingress.meta.is_deleting() && !ingress.is_ours(view);
        exposure::guards(view, ingress, finalizer) || (is_dropped && has_our_address(ingress))
    }
}

pub fn resolve(view: &View, ingress: &Cached<Ingress>) -> Result<StandaloneProxy, Problem> {
    let role = ProxyRole::Ingress { forwards_cluster_traffic: ingress.forwards_cluster_traffic() };
    StandaloneProxy::annotated(view, &ingress.object, &ingress.metadata, role)
}

fn standalone(view: &View, ingress: &Cached<Ingress>) -> Result<Blueprint, Problem> {
    // A proxy that exists stays without backends, as a new one would cost its address and a certificate.
    if let Err(problem) = routes::review(view, ingress, None)
        && identity::existing_name(view, &ingress.object).is_none()
    {
        return Err(problem);
    }
    let proxy = resolve(view, ingress)?;
    let mut replica = proxy.replica(0, proxy.config(ingress.hostname()));
    replica.key_secret = replica.key_secret.files([(SERVE_FILE, file(view, ingress, ingress.funnel()))]);
    Ok(proxy.blueprint(view, vec![replica]))
}

fn file(view: &View, ingress: &Ingress, has_funnel: bool) -> Vec<u8> {
    // A proxy ignores an empty file, but an empty object closes every port.
    if routes::review(view, ingress, None).is_err() {
        return to_json(&Site::default());
    }
    let site = listener::site(view, OWN_DOMAIN, &routes::listeners(ingress, None));
    to_json(&if has_funnel { site.with_funnel() } else { site })
}

/// Whether the serve config has Funnel open, whatever the Ingress asks for now.
pub fn is_public(view: &View, ingress: &Object) -> bool {
    let config = |secret: Cached<Secret>| serde_json::from_slice::<Value>(secret.data.get(SERVE_FILE)?).ok();
    let secrets = view.members_of_kind::<Secret>(&Index::Children(ingress.subject()));
    secrets.filter_map(config).any(|config| config.get(FUNNEL_FIELD).is_some())
}

/// Closes Funnel as soon as it is not wanted, in any mode. While the Ingress is held up, this also keeps its paths true:
/// a deleted backend's address may go to another Service. It never opens Funnel.
fn correct_serve_config(view: &View, ingress: &Cached<Ingress>, is_blocked: bool) -> Vec<Step> {
    let subject = ingress.object.subject();
    let is_served =
        ingress.mode(&view.settings.ingress_class) == IngressMode::Standalone && !ingress.meta().is_deleting();
    let correct = |secret: Cached<Secret>| {
        let stored = secret.data.get(SERVE_FILE)?;
        let mut config: Map<String, Value> = serde_json::from_slice(stored).unwrap_or_default();
        let is_open = config.remove(FUNNEL_FIELD).is_some();
        let content = if is_served {
            let stays_open = is_open && ingress.funnel() && routes::review(view, ingress, None).is_ok();
            (is_blocked || is_open != stays_open).then(|| file(view, ingress, stays_open))?
        } else {
            is_open.then(|| to_json(&config))?
        };
        let patch = json!({ "data": { SERVE_FILE: BASE64_STANDARD.encode(&content) } });
        (content != stored).then(|| Step::edit(&secret.object, patch))
    };
    view.members_of_kind::<Secret>(&Index::Children(subject)).filter_map(correct).collect()
}
