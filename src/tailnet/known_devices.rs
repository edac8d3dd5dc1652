//! The devices by which a tailnet is known as the one that our proxies are on.

use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::KnownDevice;

use crate::base::{Subject, TailnetName};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::devices;
use crate::records::parent::ParentRecord;

/// The devices in the state Secrets of a tailnet's replicas. Those of a parent that is being deleted count too.
pub fn on(view: &View, tailnet: &TailnetName) -> Vec<KnownDevice> {
    let mut known = Vec::new();
    for object in view.members(&Index::ReplicaStates) {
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
    if let Some(record) = ParentRecord::of(&secret.meta) {
        return Some(record.tailnet);
    }
    // One that the official operator made has no record yet.
    let Subject::Parent(kind, name) = secret.owner()? else { return None };
    Some(devices::tailnet_of(view.object(*kind, name)?))
}
