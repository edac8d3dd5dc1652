//! Tailscale Services: an Ingress, a Service or a Gateway on a ProxyGroup, and a kube-apiserver group's own name.
//!
//! Each kind translates its object to an [`Exposure`], and nothing here sees more than that. Three passes share the
//! work, each woken by what the one before wrote:
//!
//! 1. The object's own pass enters the name in its [`NameRecord`], if the [`registry`] grants it.
//! 2. The [`name`]'s pass registers it, claims it on the tailnet and makes its certificate objects. Only then does a
//!    new name take the place of the one before. Later the pass undoes both, and erases the entry last.
//! 3. The group's pass writes the [`group_config::GroupConfig`] of all its names at once.

pub mod backends;
pub mod certificate;
pub mod claim;
mod entries;
pub mod group_config;
mod moving;
pub mod name;
pub mod own_domain;
mod owners;
pub mod ports;
pub mod registry;
pub mod release;
mod released;
pub mod site;
pub mod state;
mod stored_config;
mod summary;

use std::sync::Arc;

use tailkeeper_api::{Ingress, IngressMode, ProxyGroup, Service, ServiceMode, annotations};
use tailkeeper_engine::{Cached, Object};

pub use self::summary::{NameSummary, summary};
use crate::apply::{Plan, Step};
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Problem, TailnetName, problem};
use crate::cache::{ObjectExt, View};
use crate::converge::DesiredState;
use crate::records::{Finalizer, NameEntry, NameRecord, names};

/// What an object asks for, once the rules admit it and its group can serve it.
pub struct Exposure {
    pub holder: Arc<Object>,
    /// The name, its tailnet and its group.
    pub entry: NameEntry,
    pub group: Cached<ProxyGroup>,
    pub tailnet_domain: String,
    /// A full name under a domain of one's own, which it asks for besides its MagicDNS name.
    pub own_domain: Option<String>,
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

/// The ProxyGroup that the object's annotation names.
pub fn annotated_group(object: &Object) -> Option<&str> {
    object.meta.annotation(annotations::PROXY_GROUP)
}

/// The tags that the object's annotation asks for.
pub fn annotated_tags(object: &Object) -> Option<Vec<String>> {
    let resource = object.resource()?;
    let tags = resource.tenant_metadata()?.tags()?;
    Some(tags.into_iter().map(Into::into).collect())
}

/// The desired state of an object on a group: its name's record and its finalizer. It has no children.
pub fn desired_state(view: &View, member: &Arc<Object>) -> Result<DesiredState, Problem> {
    let write = record_name(view, member)?;
    // A problem leaves the children as they are, and lets through what closes.
    if has_own_proxy(member) {
        let exposure = registry::grant(view, member)?;
        if moving::proxy_stays(view, &exposure) {
            return Err(problem!(
                RollingOut,
                "its own proxy is kept until the ProxyGroup can serve {}",
                exposure.entry.name
            ));
        }
    }
    let extra = match write {
        Some(write) => Plan::of([write]),
        None => Plan::default(),
    };

    // The finalizer is added along with the record, so here it is only kept.
    let mut finalizers = Vec::new();
    if let Some(exposer) = member.exposer()
        && names::is_finalized(member)
    {
        finalizers.push(exposer.finalizer);
    }
    Ok(DesiredState { finalizers, extra, ..DesiredState::default() })
}

/// For a member that still has a proxy of its own: finds out whether the name can be claimed, and then records it.
pub fn plan_precheck(view: &View, member: &Arc<Object>) -> Plan {
    if !has_own_proxy(member) || member.meta.is_deleting() || member.requested_name(view).is_none() {
        return Plan::default();
    }
    let Ok(exposure) = registry::grant(view, member) else { return Plan::default() };
    if check_may_record(view, member, &exposure).is_err() {
        return claim::plan_precheck(view, &exposure).unwrap_or_else(Plan::from);
    }
    // Once the proxy may go, the record is part of the desired state.
    if !moving::proxy_stays(view, &exposure) {
        return Plan::default();
    }
    record_name(view, member).map_or_else(Plan::from, Plan::of)
}

/// The one write that records the object's name and adds its finalizer, if that is still to do.
pub fn record_name(view: &View, object: &Arc<Object>) -> Result<Option<Step>, Problem> {
    let exposure = registry::grant(view, object)?;
    check_may_record(view, object, &exposure)?;

    let mut record = registry::name_record(view, object);
    record.enter(exposure.entry.clone());
    let is_inherited = record.next.is_none() && registry::keeps_tags(view, object, &exposure.entry);
    record.inherited_tags = if is_inherited { registry::inherited_tags(view, object, &exposure.entry) } else { None };

    if names::is_finalized(object) && NameRecord::verified(view, object).as_ref() == Some(&record) {
        return Ok(None);
    }
    Ok(Some(Step::edit(object, record.patch(view, object, Finalizer::Keep)?)))
}

/// Fails while an object would give up its standalone proxy for a name that may not be claimable.
fn check_may_record(view: &View, object: &Object, exposure: &Exposure) -> Result<(), Problem> {
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    if !has_own_proxy(object) || registry::name_record(view, object).active(name, tailnet).is_some() {
        return Ok(());
    }
    claim::check_claimable(view, exposure)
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
///
/// A name that is served until that device works is no obstacle: the device is renamed once it is released.
pub fn check_released(view: &View, object: &Object) -> Result<(), Problem> {
    let record = registry::name_record(view, object);
    for held in record.all() {
        let is_handed_over = record.current.as_ref() == Some(held) && hands_over_to_proxy(view, object);
        if held.tailnet == TailnetName::OWN && !is_handed_over {
            return Err(problem!(Progressing, "releasing {}", held.name));
        }
    }
    Ok(())
}

/// Whether an object that has left its group asks for a proxy that leads to the same backends.
pub fn hands_over_to_proxy(view: &View, object: &Object) -> bool {
    if let Some(service) = object.body::<Service>() {
        return service.mode(view.settings.default_load_balancer) == ServiceMode::ExposeIp;
    }
    object
        .body::<Ingress>()
        .is_some_and(|ingress| ingress.mode(&view.settings.ingress_class) == IngressMode::Standalone)
}

/// Whether the finalizer guards a name that has yet to be released.
pub fn finalizer_guards_name(view: &View, object: &Object, finalizer: &str) -> bool {
    object.exposer().is_some_and(|exposer| exposer.finalizer == finalizer)
        && !registry::name_record(view, object).is_empty()
}
