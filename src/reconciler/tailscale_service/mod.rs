//! Tailscale Services: an Ingress or a Service on a ProxyGroup, and a kube-apiserver group's own name.
//!
//! Three passes share the work, each woken by what the one before wrote:
//!
//! 1. The object's own pass enters the name in its [`Holdings`], if the [`registry`] grants it.
//! 2. The name's pass claims it on the tailnet and makes its certificate objects. Only then does a new name take the
//!    place of the one before. Later the pass undoes both, and erases the entry last.
//! 3. The group's pass writes the [`Traffic`] of all its names at once.

mod certificate;
mod claim;
mod name;
mod owners;
pub mod registry;
mod traffic;

use std::sync::Arc;

pub use certificate::Certificate;
pub use claim::Standing;
pub use name::plan;
pub use traffic::{Traffic, has_ready_backend};

use super::{Blueprint, Plan, Step};
use crate::cache::{Object, View};
use crate::cluster::Kind;
use crate::holdings::{self, Holding, Holdings, ServiceName};
use crate::labels::FINALIZER;
use crate::problem::{Cause, Problem};
use crate::tailnets::TailnetName;
use registry::Offer;

/// All that an Ingress or Service on a group wants for itself.
pub fn blueprint(view: &View, member: &Arc<Object>) -> Result<Blueprint, Problem> {
    let extra = Plan::of(enrol(view, member)?);
    let finalizers = holdings::finalizer(member.kind).filter(|_| holdings::is_finalized(member));
    Ok(Blueprint { finalizers: Vec::from_iter(finalizers), extra, ..Blueprint::default() })
}

/// For a member that still has a proxy of its own: finds out whether the name can be had, before that proxy goes.
pub fn look_ahead(view: &View, member: &Arc<Object>) -> Plan {
    if !has_own_proxy(member) || member.meta.is_deleting() || ServiceName::asked_by(member).is_none() {
        return Plan::default();
    }
    let offer = registry::grant(view, member).ok().filter(|offer| check_prospect(view, member, offer).is_err());
    offer.map(|offer| claim::look_ahead(view, &offer)).unwrap_or_default()
}

/// The one write that records the object's name and adds its finalizer, if that is still to do.
pub fn enrol(view: &View, object: &Arc<Object>) -> Result<Option<Step>, Problem> {
    let offer = registry::grant(view, object)?;
    check_prospect(view, object, &offer)?;
    let mut holdings = registry::holdings(view, object);
    holdings.enter(offer.holding);
    holdings.inherited_tags.take_if(|_| !registry::keeps_tags(view, object));
    if holdings::is_finalized(object) && Holdings::recorded(view, object).as_ref() == Some(&holdings) {
        return Ok(None);
    }
    Ok(Some(Step::edit(object, holdings.patch(view, object, true)?)))
}

fn check_prospect(view: &View, object: &Object, offer: &Offer) -> Result<(), Problem> {
    let Holding { name, tailnet, .. } = &offer.holding;
    if !has_own_proxy(object) || registry::holdings(view, object).active(name, tailnet).is_some() {
        return Ok(());
    }
    claim::check_prospect(view, offer)
}

/// Whether an Ingress or a Service has a standalone proxy, or what is left of one.
pub fn has_own_proxy(object: &Object) -> bool {
    object.kind != Kind::ProxyGroup && object.meta.has_finalizer(FINALIZER)
}

/// Whether the object has a Tailscale Service, in whatever mode it is now.
pub fn has_name(view: &View, object: &Object) -> bool {
    registry::holdings(view, object).current.is_some()
}

/// Fails while a device of the object would find its name taken by the object's own Tailscale Service.
pub fn check_released(view: &View, object: &Object) -> Result<(), Problem> {
    let holdings = registry::holdings(view, object);
    let held = holdings.all().find(|held| held.tailnet == TailnetName::OWN);
    held.map_or(Ok(()), |held| Err(Problem::new(Cause::Progressing, format_args!("releasing {}", held.name))))
}

/// Whether the finalizer guards a name that has yet to be released.
pub fn guards(view: &View, object: &Object, finalizer: &str) -> bool {
    holdings::finalizer(object.kind) == Some(finalizer) && !registry::holdings(view, object).is_empty()
}
