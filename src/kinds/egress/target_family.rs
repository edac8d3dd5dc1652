//! Whether an egress target's address is of an IP family that the cluster has. A proxy does not translate between them.

use std::net::IpAddr;

use crate::base::{Problem, problem};

/// The problem of a target that is an address, if none of the addresses at which Pods reach its proxy has that family.
pub fn problem(target: &str, proxy_addresses: &[IpAddr]) -> Option<Problem> {
    let target: IpAddr = target.parse().ok()?;
    if proxy_addresses.is_empty() || proxy_addresses.iter().any(|ip| ip.is_ipv4() == target.is_ipv4()) {
        return None;
    }
    let family = if target.is_ipv4() { "IPv6" } else { "IPv4" };
    Some(problem!(
        TargetFamilyMissing,
        "Pods reach the proxy only over {family}, which it cannot forward to {target}; set tailscale.com/tailnet-ip \
         to the target's {family} address, or use tailscale.com/tailnet-fqdn"
    ))
}
