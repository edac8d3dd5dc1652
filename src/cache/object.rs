//! What a cached object is to the operator, going by its kind's descriptor and its indexes.

use std::sync::Arc;

use tailkeeper_engine::{Kind, Name, Object};
use tailkeeper_rules::{Claim, Claimant, Resource};

use super::descriptor::{Descriptor, Devices, Exposer, StatusOwner};
use super::index::Index;
use super::view::View;
use crate::base::{ServiceName, Settings, Subject, TailnetName};

/// What an object is to the operator.
pub trait ObjectExt: std::borrow::Borrow<Object> {
    fn descriptor(&self) -> Option<&'static Descriptor> {
        self.borrow().descriptor?.downcast_ref()
    }

    fn devices(&self) -> Option<&'static Devices> {
        self.descriptor()?.devices.as_ref()
    }

    fn exposer(&self) -> Option<&'static Exposer> {
        self.descriptor()?.exposer.as_ref()
    }

    /// The tags of its devices, or of its Tailscale Service.
    fn requested_tags(&self, settings: &Settings) -> Vec<String> {
        let tags = match (self.devices(), self.exposer()) {
            (Some(devices), _) => (devices.tags)(self.borrow()),
            (None, Some(exposer)) => (exposer.tags)(self.borrow()),
            (None, None) => None,
        };
        settings.tags_or_default(&tags.unwrap_or_default())
    }

    /// The object as the rules take it, if they judge its kind.
    fn resource(&self) -> Option<Resource> {
        (self.descriptor()?.resource)(self.borrow())
    }

    /// Whether its kind has a `Ready` condition. The others show their health in annotations.
    fn has_ready_condition(&self) -> bool {
        self.descriptor().is_some_and(|descriptor| descriptor.status == StatusOwner::Operator)
    }

    /// Whether it can be ours, going by the object alone.
    fn may_be_ours(&self, settings: &Settings) -> bool {
        self.descriptor().is_some_and(|descriptor| (descriptor.ownership.may_be_ours)(self.borrow(), settings))
    }

    /// Whether it is ours, going by other objects too, such as its class.
    fn is_ours(&self, view: &View) -> bool {
        self.may_be_ours(view.settings)
            && self.descriptor().is_some_and(|descriptor| (descriptor.ownership.is_ours)(view, self.borrow()))
    }

    /// Whether it is a user's object that gets passes: it may be ours or has been, and is none of our own children.
    fn is_parent(&self) -> bool {
        self.descriptor().is_some() && self.borrow().has_json() && self.owner().is_none()
    }

    fn has_our_finalizer(&self) -> bool {
        self.descriptor()
            .is_some_and(|descriptor| descriptor.finalizers.iter().any(|ours| self.borrow().meta.has_finalizer(ours)))
    }

    /// The subject of its own pass, as a parent.
    fn subject(&self) -> Subject {
        Subject::Parent(self.borrow().kind, self.borrow().name())
    }

    /// The subject whose child this is.
    fn owner(&self) -> Option<&Subject> {
        self.borrow().indexes().find_map(|index| match index {
            Index::Children(owner) | Index::Pods(owner) => Some(owner),
            _ => None,
        })
    }

    /// The name of the parent whose child this is, if that is of this kind.
    fn parent(&self, of_kind: Kind) -> Option<&Name> {
        let Subject::Parent(kind, name) = self.owner()? else { return None };
        (*kind == of_kind).then_some(name)
    }

    /// The tailnet that its spec names.
    fn declared_tailnet(&self) -> TailnetName {
        let declared = self.devices().and_then(|devices| (devices.tailnet)(self.borrow()));
        TailnetName::new(&declared.unwrap_or_default())
    }

    /// The Tailscale Service that it asks for, even while it is being deleted.
    fn requested_name(&self, view: &View) -> Option<ServiceName> {
        let name = self.claimed_name()?;
        if self.is_ours(view) { Some(name) } else { None }
    }

    /// The Tailscale Service that it would ask for if it were ours, which the object alone may not tell.
    fn claimed_name(&self) -> Option<ServiceName> {
        self.borrow().indexes().find_map(|index| match index {
            Index::Claim(Claim::TailscaleService(hostname)) => Some(ServiceName::new(hostname)),
            _ => None,
        })
    }

    /// Its place among the objects that ask for one name.
    fn claimant(&self) -> Claimant<'_> {
        let Object { kind, meta, .. } = self.borrow();
        Claimant::new(kind.name, &meta.namespace, &meta.name, meta.creation_timestamp)
    }

    /// The Tailscale Services that it holds, or has yet to release.
    fn held_names(&self) -> impl Iterator<Item = &ServiceName> {
        self.borrow().indexes().filter_map(|index| if let Index::Holders(name) = index { Some(name) } else { None })
    }
}

impl ObjectExt for Object {}

impl<'a> View<'a> {
    /// The users' objects that get passes. A change to one wakes nothing.
    pub fn parents(&self) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.everything().filter(|object| object.is_parent())
    }

    /// Whether a replica's Pod stores data that would be lost with it. If its parent is not known, it may.
    pub fn holds_data(&self, pod: &Object) -> bool {
        let Some(owner) = pod.owner() else { return true };
        let Subject::Parent(kind, name) = owner else { return false };
        let Some(parent) = self.unwatched(|| self.object(*kind, name)) else { return true };
        parent.devices().is_some_and(|devices| (devices.holds_data)(&pod.json()))
    }
}
