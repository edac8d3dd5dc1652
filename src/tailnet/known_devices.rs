//! The devices by which a tailnet is known as the one that our proxies are on.

use std::sync::Arc;

use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::api::KnownDevice;

use crate::base::{Subject, TailnetName};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::devices;
use crate::records::parent::ParentRecord;
use crate::records::retained::RetainedDevice;

/// The devices in the state Secrets of a tailnet's replicas. Those of a parent that is being deleted count too.
pub fn on(view: &View, tailnet: &TailnetName) -> Vec<KnownDevice> {
    let mut secrets: Vec<&Arc<Object>> = view.members(&Index::ReplicaStates).iter().collect();
    // `orphans` deletes retained devices. The operator leaves them alone, so they do not tie it to their tailnet.
    if view.settings.is_command {
        secrets.extend(view.objects(Kind::SECRET).filter(|secret| RetainedDevice::of(&secret.meta).is_some()));
    }

    let mut known = Vec::new();
    for object in secrets {
        if tailnet_of(view, object).as_ref() != Some(tailnet) {
            continue;
        }
        let Some(secret) = object.body::<Secret>() else { continue };
        let state = secret.state();
        let Some(id) = state.device().cloned() else { continue };
        let domain = state.domain().map(str::to_owned);
        known.push(KnownDevice { id, domain, is_rejected: state.rejected_key.is_some() });
    }
    known
}

fn tailnet_of(view: &View, secret: &Object) -> Option<TailnetName> {
    if let Some(retained) = RetainedDevice::of(&secret.meta) {
        return Some(retained.tailnet);
    }
    if let Some(record) = ParentRecord::of(&secret.meta) {
        return Some(record.tailnet);
    }
    // One that the official operator made has no record yet.
    let Subject::Parent(kind, name) = secret.owner()? else { return None };
    Some(devices::tailnet_of(view.object(*kind, name)?))
}
