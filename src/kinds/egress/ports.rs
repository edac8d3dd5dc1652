//! The proxy-side ports (`matchPort`) that select an egress target, and the port of the health check.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use tailkeeper_api::{Protocol, ServicePort};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

/// The match ports that we allocate, lowest first: older official operators know only the first thousand.
pub const RANGE: RangeInclusive<i32> = 10_000..=29_999;

/// The front's port for the health check: the proxy's own, or the next that the user has left free.
pub fn health_port(ports: &[ServicePort]) -> i32 {
    let mut candidate = i32::from(LOCAL_PORT);
    while ports.iter().any(|port| port.port == candidate) {
        candidate += 1;
    }
    candidate
}

/// Allocates the match ports of one group.
pub struct Pool {
    /// The ports that stay with the Service that had them.
    kept: HashSet<(Protocol, i32)>,
    /// Never allocated.
    reserved: HashSet<i32>,
    /// Ports to which traffic may still flow. They are allocated last.
    recently_used: HashSet<i32>,
    /// What is left of the first scan of the range, which skips recently used ports.
    first_scan: RangeInclusive<i32>,
    /// What is left of the second scan, which takes those too.
    second_scan: RangeInclusive<i32>,
}

impl Pool {
    pub fn new(reserved: impl IntoIterator<Item = i32>, recently_used: impl IntoIterator<Item = i32>) -> Self {
        Self {
            kept: HashSet::default(),
            reserved: reserved.into_iter().collect(),
            recently_used: recently_used.into_iter().collect(),
            first_scan: RANGE,
            second_scan: RANGE,
        }
    }

    /// Claims this very port, in the range or not. False if it is no valid port, or has been kept already.
    pub fn keep(&mut self, protocol: Protocol, port: i32) -> bool {
        self.reserved.insert(port);
        let is_valid = (1..=i32::from(u16::MAX)).contains(&port);
        is_valid && self.kept.insert((protocol, port))
    }

    /// The next free port, or `None` if the range is used up.
    pub fn allocate(&mut self) -> Option<i32> {
        let unused = self.first_scan.find(|port| !self.reserved.contains(port) && !self.recently_used.contains(port));
        let port = match unused {
            Some(port) => port,
            None => self.second_scan.find(|port| !self.reserved.contains(port))?,
        };
        self.reserved.insert(port);
        Some(port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_port_is_kept_once_for_each_protocol() {
        let mut pool = Pool::new([], []);
        let kept = [10_000, 10_000, 4000, 65_535, 0, 65_536].map(|port| pool.keep(Protocol::Tcp, port));
        assert_eq!(kept, [true, false, true, true, false, false]);
        assert_eq!((pool.keep(Protocol::Udp, 10_000), pool.allocate()), (true, Some(10_001)));
    }

    #[test]
    fn the_lowest_goes_first_recently_used_ports_last_and_reserved_ones_never() {
        let mut pool = Pool::new([10_001], [10_000, 10_001]);
        let ports: Vec<i32> = std::iter::from_fn(|| pool.allocate()).collect();
        assert_eq!(ports, Vec::from_iter((10_002..=29_999).chain([10_000])));
    }

    #[test]
    fn the_health_port_avoids_the_users_ports() {
        let ports = [9003, 9002].map(|port| ServicePort { port, ..ServicePort::default() });
        assert_eq!((health_port(&ports[..1]), health_port(&ports)), (9002, 9004));
    }
}
