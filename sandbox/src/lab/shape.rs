//! How many Nodes a lab has, and which IP families.

use super::{NODE, POD_RANGE};
use crate::control_plane::Family;

/// The first Node's address in a lab with IPv6. It keeps its IPv4 address for the lab's own servers.
pub(super) const NODE_V6: &str = "fd00:10:88::1";
pub(super) const POD_RANGE_V6: &str = "fd00:10:88::/64";
pub(super) const SERVICE_RANGE_V6: &str = "fd00:10:96::/112";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// One Node, with IPv4.
    Plain,
    DualStack,
    /// Pods and Services have no IPv4 address.
    Ipv6,
    /// With IPv4, and a second Node that can be cut off.
    TwoNodes,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::Plain, Self::DualStack, Self::Ipv6, Self::TwoNodes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::DualStack => "dual-stack",
            Self::Ipv6 => "ipv6",
            Self::TwoNodes => "two-nodes",
        }
    }

    pub(super) fn family(self) -> Family {
        match self {
            Self::Plain | Self::TwoNodes => Family::Ipv4,
            Self::DualStack => Family::DualStack,
            Self::Ipv6 => Family::Ipv6,
        }
    }

    pub(super) fn has_ipv6(self) -> bool {
        self.family() != Family::Ipv4
    }

    /// The addresses of the first Node that Pods can reach, the primary one first.
    pub(super) fn node_addresses(self) -> &'static [&'static str] {
        match self.family() {
            Family::Ipv4 => &[NODE],
            Family::DualStack => &[NODE, NODE_V6],
            Family::Ipv6 => &[NODE_V6],
        }
    }

    /// The ranges of all the cluster's Pods, in the order of [`Self::node_addresses`].
    pub(super) fn pod_ranges(self) -> &'static [&'static str] {
        match self.family() {
            Family::Ipv4 => &[POD_RANGE],
            Family::DualStack => &[POD_RANGE, POD_RANGE_V6],
            Family::Ipv6 => &[POD_RANGE_V6],
        }
    }
}
