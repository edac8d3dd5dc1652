//! How much a group's config can hold.

use std::fmt;

use tailkeeper_tailscale::proxy::egress::Size;

use crate::group::capacity::{MOST_KIB, is_fair};

const MOST_PORTS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Limit {
    Ports,
    Bytes,
}

/// The size of a config once an entry of size `held` has become one of size `wanted`.
///
/// Only growth is refused, since another operator may have filled the group beyond our limits.
pub fn resize(config: Size, held: Size, wanted: Size) -> Result<Size, Limit> {
    let ports = (config.ports + wanted.ports).saturating_sub(held.ports);
    let bytes = (config.bytes + wanted.bytes).saturating_sub(held.bytes);
    if wanted.ports > held.ports && ports > MOST_PORTS {
        Err(Limit::Ports)
    } else if wanted.bytes > held.bytes && bytes > MOST_KIB * 1024 {
        Err(Limit::Bytes)
    } else {
        Ok(Size { ports, bytes })
    }
}

/// Whether a namespace that has `own` of the config may have an entry of size `held` become one of size `wanted`.
pub fn is_within_share(config: Size, own: Size, held: Size, wanted: Size) -> bool {
    let fits = |part: fn(Size) -> usize, capacity| {
        let growth = part(wanted).saturating_sub(part(held));
        growth == 0 || is_fair(part(own) + growth, part(config) + growth, capacity)
    };
    fits(|size| size.ports, MOST_PORTS) && fits(|size| size.bytes, MOST_KIB * 1024)
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ports => write!(f, "it forwards {MOST_PORTS} ports at most"),
            Self::Bytes => write!(f, "its config holds {MOST_KIB} KiB at most"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_stops_at_either_limit_and_nothing_else_does() {
        let (size, full) = (|(ports, bytes)| Size { ports, bytes }, MOST_KIB * 1024);
        for (config, held, wanted, expected) in [
            ((19_999, full - 200), (0, 0), (1, 200), Ok((20_000, full))),
            ((20_000, 500), (0, 0), (1, 200), Err(Limit::Ports)),
            ((10, full - 199), (0, 0), (1, 200), Err(Limit::Bytes)),
            ((10, full), (1, 200), (1, 201), Err(Limit::Bytes)),
            ((30_000, 2 * full), (2, 250), (2, 250), Ok((30_000, 2 * full))),
            ((30_000, 2 * full), (2, 250), (1, 200), Ok((29_999, 2 * full - 50))),
        ] {
            assert_eq!(resize(size(config), size(held), size(wanted)), expected.map(size), "{config:?} {wanted:?}");
        }
    }
}
