//! Whether a group forwards its Services by TCP, as proxies with no privilege must.

use tailkeeper_api::annotations::USERSPACE;
use tailkeeper_api::{Protocol, ProxyGroup, Service};
use tailkeeper_engine::{Cached, Kind, Object};

use super::{replica_names, shared_config_name};
use crate::base::{Problem, problem};
use crate::cache::{ConfigMap, Index, ObjectExt, View};
use crate::policy::admit;
use crate::policy::lifecycle::is_suspended;

/// A privileged proxy can forward by TCP too, so a group does that from the first such Pod to the last.
pub fn forwards_by_tcp(view: &View, group: &Cached<ProxyGroup>) -> bool {
    if group.is_userspace() {
        return true;
    }
    let is_userspace = |pod: &Object| pod.meta.annotation(USERSPACE).is_some();
    replica_names(group).any(|replica| view.aspect(Kind::POD, &view.local_name(&replica), is_userspace) == Some(true))
}

/// Fails if the group asks for no privilege while its kernel forwards a Service that cannot be switched to TCP.
pub fn check_members(view: &View, group: &Cached<ProxyGroup>) -> Result<(), Problem> {
    if !group.is_userspace() {
        return Ok(());
    }
    let Some(config_map) = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name)) else {
        return Ok(());
    };
    let forwards = &config_map.ingress().forwards;
    if forwards.is_empty() {
        return Ok(());
    }

    for service in view.members_of_kind::<Service>(&Index::GroupMembers(group.name().into())) {
        let is_forwarded = service.object.requested_name(view).is_some_and(|it| forwards.contains_key(&it.to_string()));
        if !is_forwarded {
            continue;
        }
        let obstacle = if service.spec.ports.iter().any(|port| port.protocol != Protocol::Tcp) {
            "has a port that is not TCP; move it to another ProxyGroup"
        } else if is_suspended(&service.object) || admit(view, &service.object).is_err() {
            "is suspended or invalid, and so keeps its config; resume or correct it"
        } else {
            continue;
        };
        let service = service.object.name();
        return Err(problem!(
            Invalid,
            "the Pods are still privileged, as Service {service} {obstacle}, or remove the annotation {USERSPACE}"
        ));
    }
    Ok(())
}
