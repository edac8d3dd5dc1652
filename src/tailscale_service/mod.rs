//! Tailscale Services: an Ingress, a Service or a Gateway on a ProxyGroup, and a kube-apiserver group's own name.
//!
//! Each kind translates its object to an [`Exposure`], and nothing here sees more than that. Three passes share the
//! work, each woken by what the one before wrote:
//!
//! 1. The object's own pass enters the name in its [`NameRecord`], if the [`registry`] grants it.
//! 2. The [`name`]'s pass registers it, claims it on the tailnet and makes its certificate objects. Only then does a new name take the
//!    place of the one before. Later the pass undoes both, and erases the entry last.
//! 3. The group's pass writes the [`GroupConfig`] of all its names at once.

pub mod backends;
pub mod certificate;
pub mod claim;
mod fit;
pub mod group_config;

pub mod name;
mod owners;
pub mod registry;
pub mod release;
pub mod site;
pub mod state;

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use crate::apply::{Plan, Step};
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Problem, TailnetName, problem};
use crate::cache::{ObjectExt, View};
use crate::converge::DesiredState;
use crate::records::{NameEntry, NameRecord, names};

/// What an object asks for, once the rules admit it and its group can serve it.
pub struct Exposure {
    pub holder: Arc<Object>,
    /// The name, its tailnet and its group.
    pub entry: NameEntry,
    pub group: Cached<ProxyGroup>,
    pub tailnet_domain: String,
    pub tags: Vec<String>,
    pub listeners: Vec<Listener>,
}

impl Exposure {
    /// The Tailscale Service's MagicDNS name.
    pub fn domain(&self) -> String {
        self.entry.name.under(&self.tailnet_domain)
    }

    pub fn needs_certificate(&self) -> bool {
        self.listeners.iter().any(Listener::needs_certificate)
    }
}

pub fn annotated_group(object: &Object) -> Option<&str> {
    object.meta.annotation(tailkeeper_api::annotations::PROXY_GROUP)
}

pub fn annotated_tags(object: &Object) -> Option<Vec<String>> {
    Some(object.resource()?.tenant_metadata()?.tags()?.into_iter().map(Into::into).collect())
}

/// All that an object on a group wants for itself.
pub fn desired_state(view: &View, member: &Arc<Object>) -> Result<DesiredState, Problem> {
    let extra = Plan::of(record_name(view, member)?);
    let finalizers = member.exposer().map(|exposer| exposer.finalizer).filter(|_| names::is_finalized(member));
    Ok(DesiredState { finalizers: Vec::from_iter(finalizers), extra, ..DesiredState::default() })
}

/// For a member that still has a proxy of its own: finds out whether the name can be had, before that proxy goes.
pub fn look_ahead(view: &View, member: &Arc<Object>) -> Plan {
    if !has_own_proxy(member) || member.meta.is_deleting() || member.requested_name(view).is_none() {
        return Plan::default();
    }
    let exposure = registry::grant(view, member).ok().filter(|exposure| precheck(view, member, exposure).is_err());
    exposure.map(|exposure| claim::look_ahead(view, &exposure).unwrap_or_else(Plan::from)).unwrap_or_default()
}

/// The one write that records the object's name and adds its finalizer, if that is still to do.
pub fn record_name(view: &View, object: &Arc<Object>) -> Result<Option<Step>, Problem> {
    let exposure = registry::grant(view, object)?;
    precheck(view, object, &exposure)?;
    let mut record = registry::name_record(view, object);
    record.enter(exposure.entry);
    record.inherited_tags.take_if(|_| !registry::keeps_tags(view, object));
    if names::is_finalized(object) && NameRecord::verified(view, object).as_ref() == Some(&record) {
        return Ok(None);
    }
    Ok(Some(Step::edit(object, record.patch(view, object, true)?)))
}

fn precheck(view: &View, object: &Object, exposure: &Exposure) -> Result<(), Problem> {
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    if !has_own_proxy(object) || registry::name_record(view, object).active(name, tailnet).is_some() {
        return Ok(());
    }
    claim::precheck(view, exposure)
}

/// Whether an Ingress or a Service has a standalone proxy, or what is left of one.
pub fn has_own_proxy(object: &Object) -> bool {
    object.kind.is_namespaced && object.meta.has_finalizer(FINALIZER)
}

/// Whether the object has a Tailscale Service, in whatever mode it is now.
pub fn has_name(view: &View, object: &Object) -> bool {
    registry::name_record(view, object).current.is_some()
}

/// Fails while a device of the object would find its name taken by the object's own Tailscale Service.
pub fn check_released(view: &View, object: &Object) -> Result<(), Problem> {
    let record = registry::name_record(view, object);
    let held = record.all().find(|held| held.tailnet == TailnetName::OWN);
    held.map_or(Ok(()), |held| Err(problem!(Progressing, "releasing {}", held.name)))
}

/// Whether the finalizer guards a name that has yet to be released.
pub fn guards(view: &View, object: &Object, finalizer: &str) -> bool {
    object.exposer().is_some_and(|exposer| exposer.finalizer == finalizer)
        && !registry::name_record(view, object).is_empty()
}
