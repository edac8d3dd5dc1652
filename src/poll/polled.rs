//! What one poll leaves for the next, and for the passes in between.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::DeviceId;

use super::approvals::Approvals;
use super::claims::Disagreements;
use crate::base::{Problem, TailnetName};
use crate::records::faults::{Fault, Faults, Item};

/// What a tailnet's polls have found in this term of leadership.
pub struct Polled {
    pub(super) next_poll: Instant,
    /// When the devices were last listed, or else when polling began.
    pub last_listed_at: Instant,
    /// Why the last poll could not list the devices, or the Tailscale Services that the cluster has.
    pub(super) failure: Option<Problem>,
    /// Whether the last poll listed the devices.
    pub(super) has_listed: bool,
    /// Every item that is watched, with `None` until a poll has learnt anything of it.
    pub(super) readings: BTreeMap<Item, Option<Reading>>,
    /// The devices that had a Pod when the poll began.
    pub(super) devices_with_pods: BTreeSet<DeviceId>,
    pub(super) approvals: Approvals,
    pub(super) disagreements: Disagreements,
}

/// What was found of an item by the last poll that could tell.
#[derive(Clone)]
pub struct Reading {
    /// `None` if nothing is wrong with the item.
    pub fault: Option<Fault>,
    /// Whether the previous reading agreed.
    pub is_confirmed: bool,
}

/// No two are equal, so that each poll wakes the passes that read the last.
impl PartialEq for Polled {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl Fact for Polled {
    type Key = TailnetName;
}

impl Polled {
    pub(super) fn reading(&self, item: &Item) -> Option<&Reading> {
        self.readings.get(item)?.as_ref()
    }

    /// Whether any poll has learnt something of the item.
    pub fn has_read(&self, item: &Item) -> bool {
        self.reading(item).is_some()
    }

    /// Whether the last reading found the item, and nothing wrong with it.
    pub fn is_sound(&self, item: &Item) -> bool {
        self.reading(item).is_some_and(|reading| reading.fault.is_none())
    }

    /// Whether the last two readings both found the device gone.
    pub(super) fn is_confirmed_gone(&self, device: &DeviceId) -> bool {
        let Some(reading) = self.reading(&Item::Device(device.clone())) else { return false };
        reading.is_confirmed && matches!(reading.fault, Some(Fault::Gone(_)))
    }

    pub(super) fn found_wrong_tailnet(&self) -> bool {
        self.reading(&Item::Credentials).is_some_and(|reading| reading.fault == Some(Fault::WrongTailnet))
    }

    /// What the record of faults should hold now. Only a confirmed reading changes what is `stored` for an item.
    pub(super) fn faults_to_store(&self, stored: &Faults) -> Faults {
        let mut faults = Faults::new();
        for (item, reading) in &self.readings {
            let fault = match reading {
                Some(reading) if reading.is_confirmed => reading.fault.as_ref(),
                _ => stored.get(item),
            };
            if let Some(fault) = fault {
                faults.insert(item.clone(), fault.clone());
            }
        }
        faults
    }
}
