//! Reads a tailnet's devices, in no more detail than a poll needs.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use tailkeeper_tailscale::api::{Client, DeviceId, Error, ListedDevice};

use super::watched::Watched;

/// The ranges of devices and Tailscale Services.
const TAILNET_RANGES: [IpNet; 2] = [
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(0xfd7a, 0x115c, 0xa1e0, 0, 0, 0, 0, 0), 64)),
];
/// How many of the devices that the list lacks one poll asks for.
const SINGLE_LOOKUPS: usize = 25;

/// A tailnet's devices, with a second look for each of ours that its list lacks.
#[derive(Default)]
pub struct Listing {
    pub devices: Vec<ListedDevice>,
    /// Our devices that the tailnet does not have, even when it is asked for each by itself.
    pub gone: HashSet<DeviceId>,
    /// Whether the list left out a device that exists.
    pub is_incomplete: bool,
}

impl Listing {
    /// `is_known_gone` tells which of our devices need no second look.
    pub async fn read(
        client: &Client,
        watched: &Watched,
        is_known_gone: impl Fn(&DeviceId) -> bool,
    ) -> Result<Self, Error> {
        if watched.devices.is_empty() && watched.targets.is_empty() {
            client.try_listing_devices().await?;
            return Ok(Self::default());
        }
        let devices = list(client, watched).await?;

        let listed: HashSet<DeviceId> = devices.iter().filter_map(ListedDevice::id).collect();
        let missing: Vec<&DeviceId> = watched.devices.keys().filter(|id| !listed.contains(id)).collect();
        let lacks_all_ours = !missing.is_empty() && missing.len() == watched.devices.len();
        if lacks_all_ours {
            client.check_tailnet().await?;
        }

        let (gone, mut doubtful): (Vec<_>, Vec<_>) = missing.into_iter().partition(|id| is_known_gone(id));
        let mut listing = Self { devices, gone: gone.into_iter().cloned().collect(), is_incomplete: false };
        // A list that stays wrong must not keep the same devices waiting for their turn.
        fastrand::shuffle(&mut doubtful);
        for id in doubtful.into_iter().take(SINGLE_LOOKUPS) {
            match client.get_device_with_routes(id).await {
                Ok(Some(device)) => {
                    listing.devices.push(device);
                    listing.is_incomplete = true;
                }
                Ok(None) => {
                    listing.gone.insert(id.clone());
                }
                Err(error) if error.is_transient() => break,
                Err(_) => {}
            }
        }
        Ok(listing)
    }
}

/// Routes make the list much larger, so it has them only if something may depend on one.
async fn list(client: &Client, watched: &Watched) -> Result<Vec<ListedDevice>, Error> {
    if !needs_routes(watched) {
        let devices = client.list_devices().await?;
        // A subnet route may lie within the tailnet's own range too.
        let addresses: HashSet<IpAddr> = devices.iter().flat_map(ListedDevice::addresses).collect();
        let mut targets = watched.targets.keys().filter_map(|target| target.parse::<IpAddr>().ok());
        if targets.all(|target| addresses.contains(&target)) {
            return Ok(devices);
        }
    }
    client.list_devices_with_routes().await
}

fn needs_routes(watched: &Watched) -> bool {
    watched.devices.values().any(|device| device.needs_approved_routes)
        || watched.targets.keys().any(|target| target.parse().is_ok_and(is_behind_router))
}

/// Whether only a subnet route can lead to the address.
pub fn is_behind_router(address: IpAddr) -> bool {
    !TAILNET_RANGES.iter().any(|range| range.contains(&address))
}
