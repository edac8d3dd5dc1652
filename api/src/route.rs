//! Subnet routes that a Connector advertises.

use std::{
    cmp::Ordering,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

/// The first 64 bits of every 4via6 address.
const VIA_PREFIX: [u16; 4] = [0xfd7a, 0x115c, 0xa1e0, 0x0b1a];

/// A prefix that a proxy accepts. Routes sort as in a proxy's config: by length, then address, IPv4 first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route(IpNet);

/// Why a text is not a [`Route`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RouteError {
    #[error("it is not an address, a slash and a length, all without leading zeros")]
    Syntax,
    #[error("it has bits set beyond its length")]
    HostBits { network: IpNet },
    #[error("a 4via6 route must be /96 or longer")]
    ViaTooShort,
    #[error("its 4via6 site id is {0}, and 65535 is the most")]
    ViaSite(u32),
}

impl Route {
    /// `0.0.0.0/0` and `::/0`, which together make an exit node.
    pub const DEFAULTS: [Self; 2] = [
        Self(IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0))),
        Self(IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::UNSPECIFIED, 0))),
    ];
}

impl FromStr for Route {
    type Err = RouteError;

    fn from_str(text: &str) -> Result<Self, RouteError> {
        // `IpNet`'s own parser lets leading zeros by, and proxies do not.
        let (address, digits) = text.split_once('/').ok_or(RouteError::Syntax)?;
        let address: IpAddr = address.parse().map_err(|_| RouteError::Syntax)?;
        let length =
            digits.parse().ok().filter(|length: &u8| length.to_string() == digits).ok_or(RouteError::Syntax)?;
        let net = IpNet::new(address, length).map_err(|_| RouteError::Syntax)?;
        if net.trunc() != net {
            return Err(RouteError::HostBits { network: net.trunc() });
        }
        if let IpAddr::V6(address) = address
            && address.segments().starts_with(&VIA_PREFIX)
        {
            let site = (address.to_bits() >> 32) as u32;
            if length < 96 {
                return Err(RouteError::ViaTooShort);
            } else if site > u16::MAX.into() {
                return Err(RouteError::ViaSite(site));
            }
        }
        Ok(Self(net))
    }
}

impl Ord for Route {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.prefix_len(), self.0.addr()).cmp(&(other.0.prefix_len(), other.0.addr()))
    }
}

impl PartialOrd for Route {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_a_proxy_refuses() {
        for (text, error) in [
            ("10.0.0.0", RouteError::Syntax),
            ("10.01.0.0/16", RouteError::Syntax),
            ("10.0.0.0/08", RouteError::Syntax),
            ("10.0.0.0/+8", RouteError::Syntax),
            ("10.0.0.0/33", RouteError::Syntax),
            ("10.0.0.1/8", RouteError::HostBits { network: "10.0.0.0/8".parse().unwrap() }),
            ("fd7a:115c:a1e0:b1a::/64", RouteError::ViaTooShort),
            ("fd7a:115c:a1e0:b1a:1:0:a01:100/120", RouteError::ViaSite(65536)),
        ] {
            assert_eq!(text.parse::<Route>(), Err(error), "{text}");
        }
    }

    #[test]
    fn prints_canonically_and_sorts_by_length_then_address() {
        let mut routes = ["FD00:0::/8", "10.1.0.0/16", "::/0", "11.0.0.0/8", "0.0.0.0/0"].map(|r| r.parse().unwrap());
        routes.sort();
        assert_eq!(routes[..2], Route::DEFAULTS);
        assert_eq!(routes.map(|r: Route| r.to_string())[2..], ["11.0.0.0/8", "fd00::/8", "10.1.0.0/16"]);
    }
}
