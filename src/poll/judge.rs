//! What a tailnet's lists say of our devices and of egress targets.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use jiff::Timestamp;
use tailkeeper_tailscale::api::{DeviceId, ListedDevice, Service};

use super::watched::OurDevice;
use crate::records::faults::Fault;

/// The ranges of devices and Tailscale Services. Any other address needs a route.
const TAILNET_RANGES: [IpNet; 2] = [
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(0xfd7a, 0x115c, 0xa1e0, 0, 0, 0, 0, 0), 64)),
];
/// Every proxy answers on these itself, as for MagicDNS.
const LOCAL_ADDRESSES: [&str; 2] = ["100.100.100.100", "fd7a:115c:a1e0::53"];
const ROUTES_NAMED: usize = 5;

pub struct Devices<'a> {
    all: &'a [ListedDevice],
    by_id: HashMap<DeviceId, &'a ListedDevice>,
    by_address: HashMap<IpAddr, &'a ListedDevice>,
    by_name: HashMap<String, &'a ListedDevice>,
    /// The approved subnet routes. A proxy uses no exit node.
    routes: Vec<(IpNet, &'a ListedDevice)>,
    now: Timestamp,
}

impl<'a> Devices<'a> {
    pub fn new(all: &'a [ListedDevice], now: Timestamp) -> Self {
        let routes = all.iter().flat_map(|device| device.routes(true).map(move |route| (route, device)));
        Self {
            by_id: all.iter().filter_map(|device| Some((device.id()?, device))).collect(),
            by_address: all.iter().flat_map(|device| device.addresses().map(move |ip| (ip, device))).collect(),
            by_name: all.iter().map(|it| (it.name.trim_end_matches('.').to_ascii_lowercase(), it)).collect(),
            routes: routes.filter(|(route, _)| route.prefix_len() > 0).collect(),
            all,
            now,
        }
    }

    pub fn has(&self, id: &DeviceId) -> bool {
        self.by_id.contains_key(id)
    }

    /// Whether their names show that they are in another domain.
    pub fn are_outside(&self, domain: &str) -> bool {
        let own = self.by_name.iter().filter(|(_, device)| !device.is_external);
        let mut domains = own.filter_map(|(name, _)| Some(name.split_once('.')?.1)).peekable();
        domains.peek().is_some() && domains.all(|theirs| !theirs.eq_ignore_ascii_case(domain))
    }

    /// Why no traffic reaches the device.
    fn fault(&self, device: &ListedDevice) -> Option<Fault> {
        let faults = [
            (device.is_expired(self.now), Fault::Expired),
            (device.authorized == Some(false), Fault::NotApproved),
            (device.is_locked_out(), Fault::LockedOut),
            (device.connected_to_control == Some(false), Fault::Offline(None)),
        ];
        faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
    }

    pub fn fault_of_ours(&self, id: &DeviceId, ours: &OurDevice) -> Option<Fault> {
        let Some(device) = self.by_id.get(id) else { return Some(Fault::Gone(ours.pod.clone())) };
        match self.fault(device) {
            // A Pod that is down explains itself.
            Some(Fault::Offline(_)) if ours.is_up => return Some(Fault::Offline(ours.pod.clone())),
            Some(Fault::Offline(_)) | None => {}
            fault => return fault,
        }
        let (defaults, mut subnets): (Vec<_>, Vec<_>) = device.routes(false).partition(|it| it.prefix_len() == 0);
        if subnets.is_empty() {
            return (!defaults.is_empty()).then_some(Fault::ExitNodeNotApproved);
        }
        subnets.sort();
        Some(Fault::RoutesNotApproved(subnets.iter().take(ROUTES_NAMED).map(IpNet::to_string).collect()))
    }

    /// `None` if the list cannot tell. A target that is missing here may still be a Tailscale Service.
    pub fn fault_of_target(&self, target: &str) -> Option<Option<Fault>> {
        let label = target.split('.').next()?;
        let Ok(ip) = target.parse::<IpAddr>() else {
            return match self.by_name.get(target).or(self.by_name.get(label)) {
                Some(device) => Some(self.fault(device)),
                // The proxy works out such a name of a 4via6 route by itself.
                None if label.contains("-via-") => None,
                None => self.all.iter().all(|it| !it.name.is_empty()).then_some(Some(Fault::Missing)),
            };
        };
        if let Some(device) = self.by_address.get(&ip) {
            return Some(self.fault(device));
        }
        let routers = self.routes.iter().filter(|(route, _)| route.contains(&ip));
        if let Some(best) = routers.map(|(_, router)| self.fault(router)).min_by_key(Option::is_some) {
            return Some(best);
        }
        let can_tell = match TAILNET_RANGES.iter().any(|range| range.contains(&ip)) {
            true => !LOCAL_ADDRESSES.contains(&target) && (self.all.is_empty() || !self.by_address.is_empty()),
            false => self.all.iter().any(ListedDevice::lists_routes),
        };
        can_tell.then_some(Some(Fault::Missing))
    }
}

/// `domain` is the tailnet's, if it is known.
pub fn is_service(target: &str, domain: Option<&str>, services: &[Service]) -> bool {
    let ip = target.parse::<IpAddr>().ok();
    let name = target.split_once('.').filter(|(_, rest)| domain.is_none_or(|domain| domain.eq_ignore_ascii_case(rest)));
    services.iter().any(|service| match ip {
        Some(ip) => service.addrs.iter().any(|address| address.parse() == Ok(ip)),
        None => name.is_some_and(|(label, _)| service.name.strip_prefix("svc:") == Some(label)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn listed(devices: Value) -> Vec<ListedDevice> {
        serde_json::from_value(devices).unwrap()
    }

    #[test]
    fn a_device_of_ours_has_the_first_fault_that_its_fields_prove() {
        let (past, pod) = ("2020-01-01T00:00:00Z", Some("uid".to_owned()));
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
            let (all, ours) = (listed(json!([device])), OurDevice { pod: pod.clone(), has_pod: true, is_up: true });
            assert_eq!(
                Devices::new(&all, NOW).fault_of_ours(&DeviceId::parse("n1").unwrap(), &ours),
                expected,
                "{fields}"
            );
        }
    }

    #[test]
    fn the_device_of_a_pod_that_is_down_is_not_called_offline() {
        let all = listed(json!([{ "nodeId": "n1", "connectedToControl": false }]));
        assert_eq!(Devices::new(&all, NOW).fault_of_ours(&DeviceId::parse("n1").unwrap(), &OurDevice::default()), None);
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
        let (sound, missing, offline) = (Some(None), Some(Some(Fault::Missing)), Some(Some(Fault::Offline(None))));
        for (target, expected) in [
            ("db.tail1.ts.net", &sound),
            ("db.tail2.ts.net", &missing),
            ("fd7a:115c:a1e0:0::1", &sound),
            ("bare.tailnet.test", &offline),
            ("100.64.0.2", &offline),
            ("100.64.0.3", &missing),
            ("10.1.0.1", &sound),
            ("10.2.0.1", &offline),
            ("10.3.0.1", &missing),
            ("fd7a:115c:a1e0:b1a:0:7:a01:1", &sound),
            ("10-1-0-1-via-7.tail1.ts.net", &None),
            ("100.100.100.100", &None),
        ] {
            assert_eq!(&Devices::new(&all, NOW).fault_of_target(target), expected, "{target}");
        }
    }

    #[test]
    fn a_list_without_the_fields_to_tell_finds_no_target_missing() {
        let all = listed(json!([{ "nodeId": "n1" }]));
        for target in ["db.tail1.ts.net", "100.64.0.1", "10.1.0.1"] {
            assert_eq!(Devices::new(&all, NOW).fault_of_target(target), None, "{target}");
        }
    }

    #[test]
    fn only_names_in_another_domain_show_another_tailnet() {
        for (devices, expected) in [
            (json!([{ "name": "a.tail2.ts.net" }]), true),
            (json!([{ "name": "a.tail2.ts.net" }, { "name": "b.tail1.ts.net" }]), false),
            (json!([{ "name": "a.tail2.ts.net", "isExternal": true }, { "name": "bare" }]), false),
            (json!([]), false),
        ] {
            assert_eq!(Devices::new(&listed(devices.clone()), NOW).are_outside("tail1.ts.net"), expected, "{devices}");
        }
    }
}
