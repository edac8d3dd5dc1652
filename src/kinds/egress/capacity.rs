//! How much a group's config can hold.

use std::fmt;

use tailkeeper_tailscale::proxy::egress::{Config, Size};

use crate::group::capacity::{MAX_KIB, is_fair};

const MAX_PORTS: usize = 20_000;
const MAX_BYTES: usize = MAX_KIB * 1024;

/// The limit that a config would exceed.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Limit {
    Ports,
    Bytes,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ports => write!(f, "it forwards {MAX_PORTS} ports at most"),
            Self::Bytes => write!(f, "its config holds {MAX_KIB} KiB at most"),
        }
    }
}

/// The size of the entry under this key, which is zero if there is none.
pub fn held_by(config: &Config, key: &str) -> Size {
    config.0.get(key).map(|entry| entry.size(key)).unwrap_or_default()
}

pub fn sum(a: Size, b: Size) -> Size {
    Size { ports: a.ports + b.ports, bytes: a.bytes + b.bytes }
}

/// By how much `wanted` exceeds `held`. What shrinks counts as zero.
pub fn growth(held: Size, wanted: Size) -> Size {
    Size { ports: wanted.ports.saturating_sub(held.ports), bytes: wanted.bytes.saturating_sub(held.bytes) }
}

/// The size of a config once an entry of size `held` has become one of size `wanted`.
///
/// Only growth is refused, since another operator may have filled the group beyond our limits.
pub fn resize(config: Size, held: Size, wanted: Size) -> Result<Size, Limit> {
    let ports = (config.ports + wanted.ports).saturating_sub(held.ports);
    let bytes = (config.bytes + wanted.bytes).saturating_sub(held.bytes);
    if wanted.ports > held.ports && ports > MAX_PORTS {
        Err(Limit::Ports)
    } else if wanted.bytes > held.bytes && bytes > MAX_BYTES {
        Err(Limit::Bytes)
    } else {
        Ok(Size { ports, bytes })
    }
}

/// Whether a namespace stays within its share of the config when its entry of size `held` becomes one of size `wanted`.
///
/// `namespace` is what all of its entries take up now.
pub fn is_within_share(config: Size, namespace: Size, held: Size, wanted: Size) -> bool {
    let growth = growth(held, wanted);
    let config_after = sum(config, growth);
    let namespace_after = sum(namespace, growth);

    let ports_fit = growth.ports == 0 || is_fair(namespace_after.ports, config_after.ports, MAX_PORTS);
    let bytes_fit = growth.bytes == 0 || is_fair(namespace_after.bytes, config_after.bytes, MAX_BYTES);
    ports_fit && bytes_fit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_stops_at_either_limit_and_nothing_else_does() {
        let size = |(ports, bytes)| Size { ports, bytes };
        let full = MAX_BYTES;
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
