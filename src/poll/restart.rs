//! Restarts the Pod of a device that is gone, since such a proxy may run on and never ask for a key.
//!
//! The list is not trusted with more than that. Each device gets one restart, and its proxy then finds out for itself.

use jiff::{SignedDuration, Timestamp};

use super::{Polled, watched};
use crate::apply::Step;
use crate::base::{TailnetName, warning};
use crate::cache::View;
use crate::policy::lifecycle;
use crate::records::faults::{Fault, Faults, Item};

/// How long the next restart waits for a Pod that has yet to ask for its key.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

/// At most one restart per poll: until the next, the record has the last one's device.
pub fn next(view: &View, tailnet: &TailnetName, polled: &Polled, stored: &Faults) -> Option<[Step; 2]> {
    let gone = stored.iter().filter_map(|(item, fault)| match (item, fault) {
        (Item::Device(id), Fault::Gone(pod)) => Some((id, pod, polled.reading(item))),
        _ => None,
    });
    let gone = Some(Vec::from_iter(gone)).filter(|gone| !gone.is_empty() && polled.has_listed)?;
    let (replicas, mut due) = (watched::replicas(view, tailnet), None);
    for (id, first_pod, reading) in gone {
        // One that has just asked for its key is no longer among them.
        let (parent, replica, _) = replicas.iter().find(|(.., device)| device == id)?;
        let would_lose_data = replica.pod.as_ref().is_some_and(|it| view.holds_data(&it.object));
        if lifecycle::is_frozen(view, parent) || would_lose_data {
            continue;
        }
        // A program that writes no endpoints asks for no key either, and so cannot test the list.
        if !polled.has_our_devices && replica.state().is_some_and(|state| state.endpoints.is_none()) {
            continue;
        }
        let is_first = replica.pod_uid() == first_pod.as_ref();
        match replica.pod.as_ref().map(|pod| (pod, pod.meta())) {
            Some((pod, meta)) if is_first && !meta.is_deleting() => {
                let is_confirmed =
                    reading.is_some_and(|it| it.is_confirmed && matches!(it.fault, Some(Fault::Gone(_))));
                due = due.or((is_confirmed && replica.is_logged_in()).then_some((*parent, pod)));
            }
            // With none of our devices listed, the list may be another tailnet's. Only a request for a key disproves that.
            _ if !polled.has_our_devices => return None,
            Some((_, meta)) if is_recent(meta.deletion_timestamp.or(meta.creation_timestamp)) => return None,
            None if polled.with_pods.contains(id) => return None,
            _ => {}
        }
    }
    let (parent, pod) = due?;
    let event = warning("ProxyRestarted", format_args!("restarted Pod {}, whose device is gone", pod.name()));
    Some([Step::Delete(pod.object.clone()), Step::Warn(parent.clone(), event)])
}

fn is_recent(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| Timestamp::now().duration_since(time) < PATIENCE)
}
