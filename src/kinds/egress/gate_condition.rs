//! The Pod condition behind the egress readiness gate.

use tailkeeper_engine::{Cached, Object};

use crate::apply::Step;
use crate::cache::Pod;
use crate::workload::readiness_gate;

/// The condition type of an egress Pod's readiness gate.
pub const GATE: &str = "tailscale.com/egress-services";

/// Whether the object is a Pod that waits for the gate, and is not being deleted.
pub fn is_closed(pod: &Object) -> bool {
    readiness_gate::is_closed(pod, GATE)
}

/// The status write that opens the Pod's gate.
pub fn open(pod: &Cached<Pod>) -> Step {
    readiness_gate::open(pod, GATE)
}
