//! Restarts the Pod of a device that is gone, since such a proxy may run on and never ask for a key.
//!
//! The API is not trusted with more than that. Each device gets one restart, and its proxy then finds out for itself.

use jiff::SignedDuration;
use tailkeeper_engine::{Cached, clock};
use tailkeeper_tailscale::api::DeviceId;

use super::polled::Polled;
use super::watched::{self, WatchedReplica};
use crate::apply::Step;
use crate::base::{TailnetName, warning};
use crate::cache::{Pod, View};
use crate::policy::lifecycle;
use crate::records::faults::{Fault, Faults, Item};

/// How long the next restart waits for a restarted Pod to ask for its key.
const RESTART_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// A device that the record of faults has as gone.
struct GoneDevice<'a> {
    id: &'a DeviceId,
    /// The UID of the Pod that it had when it was found to be gone. With any other Pod, it has had its restart.
    original_pod: Option<&'a String>,
}

/// What one gone device means for the next restart.
enum Decision<'a> {
    /// Its Pod is due for a restart.
    Restart(&'a Cached<Pod>),
    /// It gets no restart now, and holds up no other.
    Skip,
    /// No Pod on this tailnet may be restarted now.
    HoldAll,
}

/// The steps that restart the next Pod whose device is gone, or none.
///
/// Restarts come one at a time and at most one per poll: until the next poll, the record still has the device of
/// the last restart.
pub fn next(view: &View, tailnet: &TailnetName, polled: &Polled, stored: &Faults) -> Vec<Step> {
    let gone_devices = gone_devices(stored);
    if gone_devices.is_empty() || !polled.has_listed {
        return Vec::new();
    }

    let replicas = watched::replicas(view, tailnet);
    let mut due = Vec::new();
    for gone in &gone_devices {
        let Some(owner) = replicas.iter().find(|replica| replica.device == *gone.id) else {
            // A replica that has just asked for its key is no longer among them, and its restart was this poll's.
            return Vec::new();
        };
        match decide(view, polled, gone, owner) {
            Decision::Restart(pod) => due.push((owner.parent, pod)),
            Decision::Skip => {}
            Decision::HoldAll => return Vec::new(),
        }
    }

    let Some(&(parent, pod)) = due.first() else { return Vec::new() };
    let event = warning("ProxyRestarted", format_args!("restarted Pod {}, whose device is gone", pod.name()));
    vec![Step::Delete(pod.object.clone()), Step::Warn(parent.clone(), event)]
}

fn gone_devices(stored: &Faults) -> Vec<GoneDevice<'_>> {
    let mut gone = Vec::new();
    for (item, fault) in stored {
        if let Item::Device(id) = item
            && let Fault::Gone(pod) = fault
        {
            gone.push(GoneDevice { id, original_pod: pod.as_ref() });
        }
    }
    gone
}

fn decide<'a>(view: &View, polled: &Polled, gone: &GoneDevice, owner: &'a WatchedReplica) -> Decision<'a> {
    let replica = &owner.replica;
    let would_lose_data = replica.pod.as_ref().is_some_and(|pod| view.holds_data(&pod.object));
    if lifecycle::is_suspended_or_deselected(view, owner.parent) || would_lose_data {
        return Decision::Skip;
    }

    if let Some(pod) = &replica.pod
        && replica.pod_uid() == gone.original_pod
        && !pod.meta().is_deleting()
    {
        let is_due = polled.is_confirmed_gone(gone.id) && replica.is_logged_in();
        return if is_due { Decision::Restart(pod) } else { Decision::Skip };
    }

    // The device has had its restart, and its proxy has not asked for a key yet. If that has logged in as the same
    // device, the API is wrong, and may be of the others too.
    let has_logged_in_again = replica.is_logged_in() && replica.state().is_some_and(|state| state.endpoints.is_some());
    if has_logged_in_again || is_restart_under_way(polled, owner) { Decision::HoldAll } else { Decision::Skip }
}

/// Whether the replica's Pod began to terminate or was created a short while ago, or has gone since the last poll.
fn is_restart_under_way(polled: &Polled, owner: &WatchedReplica) -> bool {
    let Some(pod) = &owner.replica.pod else { return polled.devices_with_pods.contains(&owner.device) };
    let last_change = pod.meta().deletion_timestamp.or(pod.meta().creation_timestamp);
    last_change.is_some_and(|time| clock::now().duration_since(time) < RESTART_TIMEOUT)
}
