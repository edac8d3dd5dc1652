//! The addresses of a tailnet, and whom a list of source ranges lets in.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;

/// Every device has an address in this range.
const TAILNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);

/// Whether the address is in the ranges from which a tailnet's devices get theirs.
pub fn is_tailnet_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => TAILNET.contains(&address),
        // 4via6 addresses lie within the tailnet's range, but are behind a subnet router.
        IpAddr::V6(address) => matches!(address.segments(), [0xfd7a, 0x115c, 0xa1e0, part, ..] if part != 0xb1a),
    }
}

/// From the fewest to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Some,
    WholeTailnet,
    #[default]
    Everyone,
}

impl Reach {
    /// An empty list keeps nobody out.
    pub fn of<'a>(ranges: impl IntoIterator<Item = &'a str>) -> Self {
        let of_range = |text: &str| match text.trim().parse::<Ipv4Net>() {
            Ok(range) if range.prefix_len() == 0 => Self::Everyone,
            Ok(range) if range.contains(&TAILNET) => Self::WholeTailnet,
            _ => Self::Some,
        };
        ranges.into_iter().map(of_range).max().unwrap_or_default()
    }
}
