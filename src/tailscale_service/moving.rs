//! An Ingress or a Service that moves to a group keeps its standalone proxy for as long as the name allows.
//!
//! Under another name, the proxy stays until the group serves the new one. A machine and a Tailscale Service cannot have
//! the same name, so then the proxy goes first, once all else is in place.

use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::proxy::certificate::Validity;

use super::Exposure;
use super::certificate::{Certificate, KeyPair};
use crate::base::TailnetName;
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::group::health::advertising;
use crate::status::tailnet_faults;
use crate::workload::pod;

/// A proxy with one of these variables leads from the tailnet to its object. Any other is no longer asked for.
const EXPOSING_VARIABLES: [&str; 2] = ["TS_DEST_IP", "TS_SERVE_CONFIG"];

/// Whether the holder's standalone proxy is known to have another name than the one asked for, or is on another tailnet.
pub fn has_other_name(view: &View, exposure: &Exposure) -> bool {
    if exposure.entry.tailnet != TailnetName::OWN {
        return true;
    }
    let mut has_any_name = false;
    for secret in view.members_of_kind::<Secret>(&Index::Children(exposure.holder.subject())) {
        let Some(endpoints) = &secret.state().endpoints else { continue };
        if endpoints.hostname() == exposure.entry.name.as_str() {
            return false;
        }
        has_any_name = true;
    }
    has_any_name
}

/// Whether the holder's standalone proxy must go on serving for now.
pub fn proxy_stays(view: &View, exposure: &Exposure) -> bool {
    if !has_exposing_workload(view, &exposure.holder) {
        return false;
    }
    if has_other_name(view, exposure) {
        return !is_served(view, exposure);
    }
    exposure.needs_certificate() && Certificate::of(view, exposure) == Certificate::Unprepared
}

fn has_exposing_workload(view: &View, holder: &Object) -> bool {
    let children = view.members(&Index::Children(holder.subject()));
    let workload = children.iter().find(|child| child.kind == Kind::STATEFUL_SET && !child.meta.is_deleting());
    let Some(workload) = workload else { return false };
    let template = workload.field(&["spec", "template"]);
    EXPOSING_VARIABLES.iter().any(|name| pod::main_variable(&template, name).is_some())
}

fn is_served(view: &View, exposure: &Exposure) -> bool {
    let lacks_certificate = exposure.needs_certificate() && Certificate::of(view, exposure) != Certificate::Issued;
    !lacks_certificate
        && advertising(view, &exposure.group, &exposure.entry.name) > 0
        && tailnet_faults::of_service(view, &exposure.entry).is_none()
}

/// The standalone proxy's certificate for the very name, if it has not expired. The group then need not wait for one.
pub fn certificate_of_proxy(view: &View, exposure: &Exposure) -> Option<KeyPair> {
    let domain = exposure.domain();
    for secret in view.members_of_kind::<Secret>(&Index::Children(exposure.holder.subject())) {
        if let Some(certificate) = secret.data.get(&format!("{domain}.crt"))
            && let Some(key) = secret.data.get(&format!("{domain}.key"))
            && Validity::read(certificate).is_some_and(|validity| view.is_before(validity.end))
        {
            return Some(KeyPair { certificate: certificate.to_vec(), key: key.to_vec() });
        }
    }
    None
}
