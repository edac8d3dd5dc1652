//! Match ports, and the port of the health check.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use tailkeeper_api::{Protocol, ServicePort};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

/// Handed out lowest first: older official operators know only the first thousand.
pub const RANGE: RangeInclusive<i32> = 10_000..=29_999;

/// The front's port for the health check: the proxy's own, or the next that the user has left free.
pub fn health_port(ports: &[ServicePort]) -> i32 {
    (i32::from(LOCAL_PORT)..).find(|free| ports.iter().all(|port| port.port != *free)).unwrap_or_default()
}

/// The match ports of one group.
pub struct Pool {
    kept: HashSet<(Protocol, i32)>,
    /// Never handed out.
    reserved: HashSet<i32>,
    /// Ports to which traffic may still flow. They are handed out last.
    warm: HashSet<i32>,
    /// What is left to look at, first for the other ports and then for the warm ones.
    rounds: [RangeInclusive<i32>; 2],
}

impl Pool {
    pub fn new(reserved: impl IntoIterator<Item = i32>, warm: impl IntoIterator<Item = i32>) -> Self {
        let (reserved, warm) = (reserved.into_iter().collect(), warm.into_iter().collect());
        Self { kept: HashSet::new(), reserved, warm, rounds: [RANGE, RANGE] }
    }

    /// Takes this very port, in the range or not, unless it is no port or has been kept already.
    pub fn keep(&mut self, protocol: Protocol, port: i32) -> bool {
        self.reserved.insert(port);
        (1..=u16::MAX.into()).contains(&port) && self.kept.insert((protocol, port))
    }

    pub fn take(&mut self) -> Option<i32> {
        let [first, second] = &mut self.rounds;
        let cold = first.find(|port| !self.reserved.contains(port) && !self.warm.contains(port));
        let port = cold.or_else(|| second.find(|port| !self.reserved.contains(port)))?;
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
        assert_eq!((pool.keep(Protocol::Udp, 10_000), pool.take()), (true, Some(10_001)));
    }

    #[test]
    fn the_lowest_goes_first_warm_ports_last_and_reserved_ones_never() {
        let mut pool = Pool::new([10_001], [10_000, 10_001]);
        let ports: Vec<i32> = std::iter::from_fn(|| pool.take()).collect();
        assert_eq!(ports, Vec::from_iter((10_002..=29_999).chain([10_000])));
    }

    #[test]
    fn the_health_check_steps_aside() {
        let ports = [9003, 9002].map(|port| ServicePort { port, ..ServicePort::default() });
        assert_eq!((health_port(&ports[..1]), health_port(&ports)), (9002, 9004));
    }
}
