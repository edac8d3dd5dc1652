//! What a tailnet's lists say of our devices and of egress targets.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use tailkeeper_tailscale::api::{DeviceId, ListedDevice, Service};

use super::listing::{Listing, is_behind_router};
use super::watched::OurDevice;
use crate::records::faults::Fault;

/// Every proxy answers on these itself, as for MagicDNS.
const LOCAL_ADDRESSES: [&str; 2] = ["100.100.100.100", "fd7a:115c:a1e0::53"];
/// How many unapproved routes a fault names at most.
const ROUTES_NAMED: usize = 5;

/// What the list of devices says of an egress target.
#[derive(Debug, PartialEq)]
pub enum TargetStatus {
    /// A device has the name or address, or routes to it. With that device's fault, if it has one.
    Found(Option<Fault>),
    /// No device has it. It may still be a Tailscale Service.
    NotListed,
    /// The list cannot tell.
    Unknown,
}

/// A tailnet's list of devices, indexed for lookups.
pub struct Devices<'a> {
    all: &'a [ListedDevice],
    by_id: HashMap<DeviceId, &'a ListedDevice>,
    by_address: HashMap<IpAddr, &'a ListedDevice>,
    by_name: HashMap<String, &'a ListedDevice>,
    /// The approved subnet routes. A proxy uses no exit node.
    routes: Vec<(IpNet, &'a ListedDevice)>,
    /// The tailnet's MagicDNS suffix.
    domain: Option<&'a str>,
    /// Whether the list is known to have left out a device.
    is_incomplete: bool,
}

impl<'a> Devices<'a> {
    /// `our_domain` is the suffix that our proxies have, which stands in if the list has none.
    pub fn new(listing: &'a Listing, our_domain: Option<&'a str>) -> Self {
        let all = listing.devices.as_slice();
        let listed_domain = all.iter().filter(|device| !device.is_external).find_map(ListedDevice::domain);
        let mut devices = Self {
            all,
            by_id: HashMap::new(),
            by_address: HashMap::new(),
            by_name: HashMap::with_capacity(all.len()),
            routes: Vec::new(),
            domain: listed_domain.or(our_domain),
            is_incomplete: listing.is_incomplete,
        };
        for device in all {
            if let Some(id) = device.id() {
                devices.by_id.insert(id, device);
            }
            for address in device.addresses() {
                devices.by_address.insert(address, device);
            }
            devices.by_name.insert(device.name.trim_end_matches('.').to_ascii_lowercase(), device);
            let approved_routes = device.routes(true);
            for route in approved_routes.filter(|route| !is_default_route(route)) {
                devices.routes.push((route, device));
            }
        }
        devices
    }

    pub fn has(&self, id: &DeviceId) -> bool {
        self.by_id.contains_key(id)
    }

    /// Why no traffic reaches the device.
    fn fault(device: &ListedDevice) -> Option<Fault> {
        if device.is_expired() {
            Some(Fault::Expired)
        } else if device.authorized == Some(false) {
            Some(Fault::NotApproved)
        } else if device.is_locked_out() {
            Some(Fault::LockedOut)
        } else if device.connected_to_control == Some(false) {
            Some(Fault::Offline(None))
        } else {
            None
        }
    }

    /// What is wrong with the device of one of our replicas, if anything.
    pub fn fault_of_ours(&self, id: &DeviceId, ours: &OurDevice) -> Option<Fault> {
        let Some(device) = self.by_id.get(id) else { return Some(Fault::Gone(ours.pod.clone())) };
        match Self::fault(device) {
            Some(Fault::Offline(_)) if ours.is_up => Some(Fault::Offline(ours.pod.clone())),
            // That the device of a Pod that is down is offline is no fault of the tailnet's.
            Some(Fault::Offline(_)) | None if ours.needs_approved_routes => fault_of_routes(device),
            Some(Fault::Offline(_)) | None => None,
            Some(fault) => Some(fault),
        }
    }

    /// Looks for an egress target, which is an IP address or a MagicDNS name.
    ///
    /// `resolved` is the address that a proxy has found for the name.
    pub fn status_of_target(&self, target: &str, resolved: Option<IpAddr>) -> TargetStatus {
        let mut status = match target.parse::<IpAddr>() {
            Ok(ip) => self.status_of_address(ip),
            Err(_) => self.status_of_name(target),
        };
        // The name may be an extra DNS record, which no list has. If it was a deleted device's, so was the address.
        if status == TargetStatus::NotListed
            && let Some(ip) = resolved
        {
            status = self.status_of_address(ip);
        }
        if status == TargetStatus::NotListed && self.is_incomplete { TargetStatus::Unknown } else { status }
    }

    fn status_of_name(&self, name: &str) -> TargetStatus {
        if let Some(device) = self.by_name.get(name) {
            return TargetStatus::Found(Self::fault(device));
        }
        // The list leaves out devices that are shared in from another tailnet.
        let (hostname, its_domain) = name.split_once('.').unwrap_or((name, ""));
        if self.domain.is_some_and(|domain| !domain.eq_ignore_ascii_case(its_domain)) {
            return TargetStatus::Unknown;
        }
        // Headscale lists only the first label.
        if let Some(device) = self.by_name.get(hostname) {
            return TargetStatus::Found(Self::fault(device));
        }
        // The proxy works out the name of a 4via6 route by itself.
        let is_4via6 = hostname.contains("-via-");
        if is_4via6 || self.all.iter().any(|device| device.name.is_empty()) {
            return TargetStatus::Unknown;
        }
        TargetStatus::NotListed
    }

    fn status_of_address(&self, ip: IpAddr) -> TargetStatus {
        if let Some(device) = self.by_address.get(&ip) {
            return TargetStatus::Found(Self::fault(device));
        }

        // One router without a fault is enough. Otherwise the first one's fault stands for all.
        let routers = self.routes.iter().filter(|(route, _)| route.contains(&ip));
        let router_faults = routers.map(|(_, router)| Self::fault(router));
        if let Some(fault) = router_faults.min_by_key(Option::is_some) {
            return TargetStatus::Found(fault);
        }

        let can_tell = if is_behind_router(ip) {
            // Credentials that may not read routes might be shown none.
            self.all.iter().any(ListedDevice::advertises_routes)
        } else {
            let lists_addresses = self.all.is_empty() || !self.by_address.is_empty();
            lists_addresses && !LOCAL_ADDRESSES.contains(&ip.to_string().as_str())
        };
        if can_tell { TargetStatus::NotListed } else { TargetStatus::Unknown }
    }
}

/// The fault of a device that advertises routes which are not approved. Subnet routes come before being an exit node.
fn fault_of_routes(device: &ListedDevice) -> Option<Fault> {
    let unapproved_routes = device.routes(false);
    let (default_routes, mut subnets): (Vec<_>, Vec<_>) = unapproved_routes.partition(is_default_route);
    if !subnets.is_empty() {
        subnets.sort();
        return Some(Fault::RoutesNotApproved(subnets.iter().take(ROUTES_NAMED).map(IpNet::to_string).collect()));
    }
    if !default_routes.is_empty() {
        return Some(Fault::ExitNodeNotApproved);
    }
    None
}

/// An exit node advertises `0.0.0.0/0` and `::/0`.
fn is_default_route(route: &IpNet) -> bool {
    route.prefix_len() == 0
}

/// Whether an egress target is the address or the MagicDNS name of one of the `services`.
///
/// `domain` is the tailnet's, if it is known.
pub fn is_service(target: &str, domain: Option<&str>, services: &[Service]) -> bool {
    if let Ok(ip) = target.parse::<IpAddr>() {
        return services.iter().flat_map(|service| &service.addrs).any(|address| address.parse() == Ok(ip));
    }
    let Some((hostname, its_domain)) = target.split_once('.') else { return false };
    if domain.is_some_and(|domain| !domain.eq_ignore_ascii_case(its_domain)) {
        return false;
    }
    services.iter().any(|service| service.name.strip_prefix("svc:") == Some(hostname))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn listed(devices: Value) -> Listing {
        let mut devices: Vec<ListedDevice> = serde_json::from_value(devices).unwrap();
        for device in &mut devices {
            device.read_at = jiff::Timestamp::constant(1_800_000_000, 0);
        }
        Listing { devices, ..Listing::default() }
    }

    #[test]
    fn a_device_of_ours_has_the_first_fault_that_its_fields_prove() {
        let past = "2020-01-01T00:00:00Z";
        let pod = Some("uid".to_owned());
        let routes = |routes: &[&str]| Some(Fault::RoutesNotApproved(routes.iter().map(|it| it.to_string()).collect()));
        for (fields, expected) in [
            (json!({}), None),
            (json!({ "authorized": null, "connectedToControl": null, "expires": "", "lastSeen": past }), None),
            (json!({ "nodeId": "another" }), Some(Fault::Gone(pod.clone()))),
            (json!({ "connectedToControl": false }), Some(Fault::Offline(pod.clone()))),
            (json!({ "connectedToControl": false, "expires": past }), Some(Fault::Expired)),
            (json!({ "keyExpiryDisabled": true, "expires": past }), None),
            (json!({ "expires": "0001-01-01T00:00:00Z" }), None),
            (json!({ "expires": "2030-01-01T00:00:00Z" }), None),
            (json!({ "authorized": false }), Some(Fault::NotApproved)),
            (json!({ "tailnetLockError": "not signed" }), Some(Fault::LockedOut)),
            (json!({ "advertisedRoutes": ["FD00:0::/16"], "enabledRoutes": ["fd00::/16", "10.9.0.0/16"] }), None),
            (json!({ "advertisedRoutes": ["10.2.0.0/16", "10.1.0.0/16"] }), routes(&["10.1.0.0/16", "10.2.0.0/16"])),
            (json!({ "advertisedRoutes": ["::/0", "10.1.0.0/16"], "enabledRoutes": null }), routes(&["10.1.0.0/16"])),
            (json!({ "advertisedRoutes": ["0.0.0.0/0", "::/0"] }), Some(Fault::ExitNodeNotApproved)),
        ] {
            let mut device = json!({ "nodeId": "n1" });
            device.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let all = listed(json!([device]));
            let ours = OurDevice { pod: pod.clone(), has_pod: true, is_up: true, needs_approved_routes: true };
            assert_eq!(
                Devices::new(&all, None).fault_of_ours(&DeviceId::parse("n1").unwrap(), &ours),
                expected,
                "{fields}"
            );
        }
    }

    #[test]
    fn the_device_of_a_pod_that_is_down_is_not_called_offline() {
        let all = listed(json!([{ "nodeId": "n1", "connectedToControl": false }]));
        assert_eq!(
            Devices::new(&all, None).fault_of_ours(&DeviceId::parse("n1").unwrap(), &OurDevice::default()),
            None
        );
    }

    #[test]
    fn a_target_is_found_by_name_address_or_approved_route() {
        let router = |name: &str, is_online: bool, enabled: &[&str]| {
            let advertised = [enabled, &["10.3.0.0/16"]].concat();
            json!({ "name": name, "connectedToControl": is_online, "advertisedRoutes": advertised, "enabledRoutes": enabled })
        };
        let all = listed(json!([
            { "name": "DB.tail1.ts.net", "addresses": ["100.64.0.1", "fd7a:115c:a1e0::1"] },
            { "name": "bare", "addresses": ["100.64.0.2"], "connectedToControl": false },
            router("down", false, &["10.1.0.0/16", "10.2.0.0/16"]),
            router("up", true, &["10.1.0.0/16", "0.0.0.0/0", "fd7a:115c:a1e0:b1a:0:7:a01:0/112"]),
        ]));
        let sound = TargetStatus::Found(None);
        let offline = TargetStatus::Found(Some(Fault::Offline(None)));
        let missing = TargetStatus::NotListed;
        for (target, expected) in [
            ("db.tail1.ts.net", &sound),
            ("web.tail1.ts.net", &missing),
            ("db.tail2.ts.net", &TargetStatus::Unknown),
            ("fd7a:115c:a1e0:0::1", &sound),
            ("bare.tail1.ts.net", &offline),
            ("100.64.0.2", &offline),
            ("100.64.0.3", &missing),
            ("10.1.0.1", &sound),
            ("10.2.0.1", &offline),
            ("10.3.0.1", &missing),
            ("fd7a:115c:a1e0:b1a:0:7:a01:1", &sound),
            ("10-1-0-1-via-7.tail1.ts.net", &TargetStatus::Unknown),
            ("100.100.100.100", &TargetStatus::Unknown),
        ] {
            assert_eq!(&Devices::new(&all, None).status_of_target(target, None), expected, "{target}");
        }
    }

    #[test]
    fn a_list_without_the_fields_to_tell_finds_no_target_missing() {
        let all = listed(json!([{ "nodeId": "n1" }]));
        for target in ["db.tail1.ts.net", "100.64.0.1", "10.1.0.1"] {
            assert_eq!(Devices::new(&all, None).status_of_target(target, None), TargetStatus::Unknown, "{target}");
        }
    }

    #[test]
    fn a_list_whose_routes_are_all_empty_finds_no_address_missing_that_needs_one() {
        let all = listed(json!([{ "nodeId": "n1", "advertisedRoutes": [], "enabledRoutes": [] }]));
        assert_eq!(Devices::new(&all, None).status_of_target("10.1.0.1", None), TargetStatus::Unknown);
    }

    #[test]
    fn a_name_that_no_device_has_is_judged_by_its_domain_and_the_address_that_a_proxy_found() {
        let all = listed(json!([{ "name": "db", "addresses": ["100.64.0.1"], "connectedToControl": false }]));
        let offline = || TargetStatus::Found(Some(Fault::Offline(None)));
        for (target, resolved, expected) in [
            ("db.tailnet.test", "", offline()),
            ("db.extra.example", "", TargetStatus::Unknown),
            ("alias.tailnet.test", "", TargetStatus::NotListed),
            ("alias.tailnet.test", "100.64.0.1", offline()),
            ("deleted.tailnet.test", "100.64.0.2", TargetStatus::NotListed),
        ] {
            let status = Devices::new(&all, Some("tailnet.test")).status_of_target(target, resolved.parse().ok());
            assert_eq!(status, expected, "{target} {resolved}");
        }
    }
}
