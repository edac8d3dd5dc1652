//! Match ports, and the port of the health check.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use tailkeeper_api::ServicePort;
use tailkeeper_tailscale::proxy::LOCAL_PORT;

const RANGE: RangeInclusive<i32> = 10_000..=10_999;
/// One fewer than the range holds, as with the official operator, so that either can take a full group over.
pub const CAPACITY: usize = 999;

/// The front's port for the health check: the proxy's own, or the next that the user has left free.
pub fn health_port(ports: &[ServicePort]) -> i32 {
    (i32::from(LOCAL_PORT)..).find(|free| ports.iter().all(|port| port.port != *free)).unwrap_or_default()
}

/// The match ports of one group.
#[derive(Default)]
pub struct Pool {
    taken: BTreeSet<i32>,
    /// Ports to which traffic may still flow. They are handed out last.
    warm: BTreeSet<i32>,
}

impl Pool {
    pub fn avoiding(warm: impl IntoIterator<Item = i32>) -> Self {
        Self { taken: BTreeSet::new(), warm: warm.into_iter().collect() }
    }

    /// Takes this very port, if it is free.
    pub fn keep(&mut self, port: i32) -> bool {
        RANGE.contains(&port) && self.taken.insert(port)
    }

    pub fn take(&mut self) -> Option<i32> {
        let free = || RANGE.filter(|port| !self.taken.contains(port));
        let port = free().find(|port| !self.warm.contains(port)).or_else(|| free().next())?;
        self.taken.insert(port);
        Some(port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_kept_once_and_only_within_the_range() {
        let mut pool = Pool::default();
        assert_eq!([10_412, 10_412, 9002].map(|port| pool.keep(port)), [true, false, false]);
    }

    #[test]
    fn warm_ports_go_last() {
        let mut pool = Pool::avoiding([10_000]);
        let ports: Vec<i32> = std::iter::from_fn(|| pool.take()).collect();
        assert_eq!((ports.len(), ports[0], ports[999]), (1000, 10_001, 10_000));
    }

    #[test]
    fn the_health_check_steps_aside() {
        let ports = [9003, 9002].map(|port| ServicePort { port, ..ServicePort::default() });
        assert_eq!((health_port(&ports[..1]), health_port(&ports)), (9002, 9004));
    }
}
