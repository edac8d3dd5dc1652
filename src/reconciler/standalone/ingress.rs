//! An Ingress with a proxy of its own.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tailkeeper_api::{Ingress, IngressMode};

use super::{Proxy, Role, identity};
use crate::cache::{Cached, Index, Secret, View};
use crate::problem::{Cause, Problem};
use crate::proxy::serve::{Handlers, OWN_DOMAIN, PlainHttp, Routing, Site};
use crate::proxy::to_json;
use crate::reconciler::{Blueprint, Step};

pub const SERVE_FILE: &str = "serve-config";
const FUNNEL_FIELD: &str = "AllowFunnel";

pub fn resolve(view: &View, ingress: &Cached<Ingress>) -> Result<Proxy, Problem> {
    let role = Role::Ingress { forwards_cluster_traffic: ingress.forwards_cluster_traffic() };
    Proxy::annotated(view, &ingress.object, &ingress.metadata, role)
}

/// Why nothing is served, if nothing is.
pub fn lack_of_backends(routing: &Routing) -> Option<Problem> {
    let reasons: Vec<&str> = routing.notices.iter().map(|notice| notice.message.as_str()).collect();
    let problem = || Problem::new(Cause::NoValidBackends, format_args!("nothing is served. {}", reasons.join(". ")));
    routing.handlers.is_empty().then(problem)
}

pub fn blueprint(view: &View, ingress: &Cached<Ingress>) -> Result<Blueprint, Problem> {
    let routing = Routing::of(view, ingress, None);
    // A proxy that exists stays without backends, as a new one would cost its address and a certificate.
    if let Some(problem) = lack_of_backends(&routing)
        && identity::existing_name(view, &ingress.object).is_none()
    {
        return Err(problem);
    }
    let proxy = resolve(view, ingress)?;
    let mut replica = proxy.replica(0, proxy.config(ingress.hostname()));
    replica.key_secret = replica.key_secret.files([(SERVE_FILE, file(ingress, routing.handlers, ingress.funnel()))]);
    Ok(proxy.blueprint(view, vec![replica]))
}

fn file(ingress: &Ingress, handlers: Handlers, has_funnel: bool) -> Vec<u8> {
    // A proxy ignores an empty file, but an empty object closes every port.
    if handlers.is_empty() {
        return to_json(&Site::default());
    }
    let site = Site::new(OWN_DOMAIN, handlers, PlainHttp::of(ingress));
    to_json(&if has_funnel { site.with_funnel() } else { site })
}

/// Closes Funnel as soon as it is not wanted, in any mode. While the Ingress is held up, this also keeps its paths true:
/// a deleted backend's address may go to another Service. It never opens Funnel.
pub fn safeguards(view: &View, ingress: &Cached<Ingress>, is_held_up: bool) -> Vec<Step> {
    let subject = ingress.object.subject();
    let is_served =
        ingress.mode(&view.settings.ingress_class) == IngressMode::Standalone && !ingress.meta().is_deleting();
    let correct = |secret: Cached<Secret>| {
        let stored = secret.data.get(SERVE_FILE)?;
        let mut config: Map<String, Value> = serde_json::from_slice(stored).unwrap_or_default();
        let is_open = config.remove(FUNNEL_FIELD).is_some();
        let content = if is_served {
            let handlers = Routing::of(view, ingress, None).handlers;
            let stays_open = is_open && ingress.funnel() && !handlers.is_empty();
            (is_held_up || is_open != stays_open).then(|| file(ingress, handlers, stays_open))?
        } else {
            is_open.then(|| to_json(&config))?
        };
        let patch = json!({ "data": { SERVE_FILE: BASE64_STANDARD.encode(&content) } });
        (content != stored).then(|| Step::edit(&secret.object, patch))
    };
    view.members_of_kind::<Secret>(&Index::Children(subject)).filter_map(correct).collect()
}
