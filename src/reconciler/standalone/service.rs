//! A Service with a proxy of its own: exposed to the tailnet, or leading to it.

use tailkeeper_api::{Service, ServiceMode, Target};

use super::{Proxy, Role, external_name, identity};
use crate::cache::{Cached, View};
use crate::cluster::Kind;
use crate::problem::{Cause, Problem};
use crate::reconciler::Blueprint;

pub fn resolve(view: &View, service: &Cached<Service>) -> Result<Proxy, Problem> {
    let role = match service.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(Target::Ip(ip)) => Role::EgressIp(ip.into()),
        ServiceMode::Egress(Target::Fqdn(name)) => Role::EgressFqdn(format!("{}.", name.trim_end_matches('.'))),
        ServiceMode::ExposeName => Role::ExposeName(exposed_name(view, service)?),
        _ => Role::ExposeIp(service.spec.cluster_ip.to_string()),
    };
    Proxy::annotated(view, &service.object, &service.metadata, role)
}

/// A former egress Service still names its own proxy, which would then forward to itself.
fn exposed_name(view: &View, service: &Cached<Service>) -> Result<String, Problem> {
    if external_name::has_record(&service.object) {
        return Err(Problem::new(Cause::Progressing, "restoring spec.externalName"));
    }
    if external_name::leads_to(view, service, &identity::name(view, &service.object)) {
        let message = "spec.externalName: names this Service's own proxy; set it to the name to expose";
        return Err(Problem::new(Cause::Invalid, message));
    }
    Ok(service.spec.external_name.clone())
}

pub fn blueprint(view: &View, service: &Cached<Service>) -> Result<Blueprint, Problem> {
    let proxy = resolve(view, service)?;
    let is_egress = matches!(proxy.role, Role::EgressIp(_) | Role::EgressFqdn(_));
    // Clients keep what they have until there is a proxy to send them to.
    let is_due = is_egress && view.object(Kind::StatefulSet, &view.local_name(&proxy.name)).is_some();
    let redirect = is_due.then(|| external_name::redirect(view, service, &proxy.name)).flatten();
    let replica = proxy.replica(0, proxy.config(service.hostname()));
    let mut blueprint = proxy.blueprint(view, vec![replica]);
    blueprint.extra.add(redirect);
    Ok(blueprint)
}
