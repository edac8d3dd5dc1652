//! The ports that a Tailscale Service declares. The control server sends its traffic only to hosts that serve them all.
//!
//! A declaration and a group's config cannot change at the same moment, so a list of ports is never changed to another:
//! it gives way to [`NOT_VALIDATED`], which fits every host. Only a new Ingress or API server proxy declares a list, the
//! same as the official operator's, so that either operator can take over from the other without a write.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::Exposure;
use crate::base::Listener;
use crate::cache::ObjectExt;

/// What the Tailscale API takes in place of a list of ports.
const NOT_VALIDATED: &str = "do-not-validate";

/// The declaration that fits every host.
pub fn not_validated() -> Vec<String> {
    vec![NOT_VALIDATED.into()]
}

/// What a new Tailscale Service declares for this exposure.
pub fn initial(exposure: &Exposure) -> Vec<String> {
    let is_gateway = exposure.holder.exposer().is_some_and(|exposer| exposer.has_routes);
    let ports: Vec<u16> = exposure.listeners.iter().filter_map(Listener::port).collect();
    if is_gateway || ports.is_empty() {
        return not_validated();
    }
    ports.iter().map(|port| format!("tcp:{port}")).collect()
}

/// Whether the control server checks a host's ports against this declaration.
pub fn are_validated(declared: &[String]) -> bool {
    declared.iter().any(|entry| entry != NOT_VALIDATED)
}

/// Whether a declaration may stay as it is, for an exposure whose [`initial`] one is `wanted`.
pub fn fit(declared: &[String], wanted: &[String]) -> bool {
    if !are_validated(declared) {
        return true;
    }
    // The server may reorder the entries, or join them into ranges.
    let are_all_tcp = declared.iter().all(|entry| tcp_range(entry).is_some());
    are_all_tcp && tcp_ports(declared) == tcp_ports(wanted)
}

/// Whether a host must serve this TCP port to get any traffic.
pub fn require(declared: &[String], port: u16) -> bool {
    declared.iter().filter_map(|entry| tcp_range(entry)).any(|range| range.contains(&port))
}

fn tcp_ports(declared: &[String]) -> BTreeSet<u16> {
    declared.iter().filter_map(|entry| tcp_range(entry)).flatten().collect()
}

/// Reads an entry such as `tcp:443` or `tcp:80-81`.
fn tcp_range(entry: &str) -> Option<RangeInclusive<u16>> {
    let ports = entry.strip_prefix("tcp:")?;
    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_fits_if_it_has_the_same_ports_or_is_not_validated() {
        let list = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        for (declared, wanted, expected) in [
            ("tcp:443 tcp:80-81", "tcp:80 tcp:81 tcp:443", true),
            ("do-not-validate", "tcp:443", true),
            ("", "do-not-validate", true),
            ("tcp:443", "do-not-validate", false),
            ("tcp:443", "tcp:443 tcp:80", false),
            ("tcp:443 tcp:80", "tcp:443", false),
            ("tcp:443 udp:53", "tcp:443", false),
            ("tcp:x", "do-not-validate", false),
        ] {
            assert_eq!(fit(&list(declared), &list(wanted)), expected, "{declared} for {wanted}");
        }
    }
}
