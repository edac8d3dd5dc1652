//! The serve config of a Service whose own proxy runs in userspace mode, and what closes in it.

use tailkeeper_api::Service;
use tailkeeper_engine::{Cached, ChildMeta, Kind};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, OWN_DOMAIN, Site};
use tailkeeper_tailscale::proxy::to_json;

use crate::apply::Step;
use crate::base::Listener;
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::policy::tenancy;
use crate::standalone::identity;
use crate::tailscale_service::site;

/// The ports that the Service asks for, or none while it is revoked.
pub fn wanted(view: &View, service: &Cached<Service>) -> Site {
    if tenancy::revocation(view, &service.object).is_some() {
        return Site::default();
    }
    let mut site = site::build(view, OWN_DOMAIN, &[Listener::AllPorts(service.body.clone())]);
    site::close_if_forgeable(view, &identity::name(view, &service.object), &mut site);
    site
}

pub fn is_stored(view: &View, service: &Cached<Service>) -> bool {
    let mut secrets = view.members_of_kind::<Secret>(&Index::Children(service.object.subject()));
    secrets.any(|secret| secret.data.get(STANDALONE_SERVE_FILE).is_some())
}

/// Closes each stored port that the Service no longer has, or that would lead elsewhere. It opens nothing.
pub fn close(view: &View, service: &Cached<Service>) -> Vec<Step> {
    let mut steps = Vec::new();
    for secret in view.members_of_kind::<Secret>(&Index::Children(service.object.subject())) {
        let Some(file) = secret.data.get(STANDALONE_SERVE_FILE) else { continue };
        let Ok(open) = serde_json::from_slice::<Site>(file) else { continue };
        let closed = open.closed_to(&wanted(view, service), Changed::Fails, Added::Fails);
        if closed != open {
            let patch = ChildMeta::default().child(Kind::SECRET, "").files([(STANDALONE_SERVE_FILE, to_json(&closed))]);
            steps.push(Step::edit(&secret.object, patch.body));
        }
    }
    steps
}
