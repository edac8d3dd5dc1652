//! All that a namespace asks for, has or retains beyond what it is granted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tailkeeper_engine::{IndexKey, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_rules::tenancy::{Grants, Limited};

use super::tenancy;
use crate::base::{Settings, Subject};
use crate::cache::{Index, ObjectExt, View};
use crate::records::registration::Registration;
use crate::records::retained::RetainedDevice;

/// The records of the devices and Tailscale Services that are retained for this namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RetainedFor(String);

impl IndexKey for RetainedFor {}

/// The index of a record of something retained.
pub fn index(object: &Object, settings: &Settings) -> Option<RetainedFor> {
    if object.meta.namespace != settings.namespace {
        return None;
    }
    Some(RetainedFor(Retained::in_record(object)?.namespace))
}

struct Retained {
    what: &'static str,
    namespace: String,
    hostname: String,
}

impl Retained {
    fn in_record(record: &Object) -> Option<Self> {
        if let Some(RetainedDevice { namespace, hostname, .. }) = RetainedDevice::of(&record.meta) {
            return Some(Self { what: "device", namespace, hostname });
        }
        let registration = Registration::read(record).filter(|registration| registration.holder.uid.is_none())?;
        Some(Self {
            what: "Tailscale Service",
            namespace: registration.holder.namespace.clone(),
            hostname: registration.entry.name.as_str().into(),
        })
    }
}

/// A line for each object and each retained name that is beyond the namespace's grants, with the first reason.
pub fn in_namespace(view: &View, namespace: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    if view.settings.disabled.contains(&RuleId::TenantNotGranted) {
        return lines;
    }
    for object in judged_objects(view, namespace) {
        if let Some(violation) = tenancy::violation(view, object) {
            lines.insert(format!("{}: {}", object.subject(), violation.problem));
        }
    }

    let Some(grants) = Grants::of(namespace, view.settings, view) else { return lines };
    for record in view.members(&RetainedFor(namespace.into())) {
        if let Some(Retained { what, hostname, .. }) = Retained::in_record(record)
            && let Some(violation) = grants.of_hostname(&hostname)
        {
            lines.insert(format!("the retained {what} {hostname} of {namespace}: {}", violation.problem));
        }
    }
    lines
}

/// The objects that ask for anything, and those that our records say have something, whatever their specs say.
fn judged_objects<'a>(view: &View<'a>, namespace: &str) -> Vec<&'a Arc<Object>> {
    let mut by_uid = HashMap::new();
    for object in view.members(&Index::Tenants(namespace.into())) {
        by_uid.insert(&object.meta.uid, object);
    }
    for limited in Limited::ALL {
        for record in view.members(&Index::Charges(namespace.into(), *limited)) {
            if let Some(object) = served_by(view, record) {
                by_uid.insert(&object.meta.uid, object);
            }
        }
    }
    by_uid.into_values().collect()
}

/// The object that a registration or a child is for.
fn served_by<'a>(view: &View<'a>, record: &Object) -> Option<&'a Arc<Object>> {
    if let Some(Subject::Parent(kind, name)) = record.owner() {
        return view.object(*kind, name);
    }
    Registration::read(record)?.live_holder(view)
}
