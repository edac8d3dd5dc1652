//! What the operator assumes of devices.

use futures::future::try_join_all;
use serde_json::Value;
use tailkeeper_tailscale::api::RawAnswer;

use super::comparison::Presence::{Expected, Optional, Required};
use super::comparison::{Comparison, FLAG, Field, LIST, TEXT};
use super::{DEVICES, Inspector, TailnetLists, items, own_devices};
use crate::doctor::deadline::CallError;
use crate::doctor::report::{Outcome, counted};

const LIST_CALL: &str = "GET devices?fields=all";
const HOSTNAME_CALL: &str = "GET devices?hostname=NAME";
const GET_CALL: &str = "GET device/ID";
/// Each field that the operator filters the list by, with its call.
const FILTERS: [(&str, &str); 3] =
    [("hostname", HOSTNAME_CALL), ("name", "GET devices?name=NAME"), ("machineKey", "GET devices?machineKey=KEY")];
/// Servers leave short answers uncompressed.
const WORTH_COMPRESSING_BYTES: usize = 8 << 10;

const FIELDS: [Field; 12] = [
    Field::new("nodeId", TEXT, Required),
    Field::new("name", TEXT, Expected),
    Field::new("hostname", TEXT, Expected),
    Field::new("addresses", LIST, Expected),
    Field::new("machineKey", TEXT, Expected),
    Field::new("authorized", FLAG, Expected),
    Field::new("connectedToControl", FLAG, Expected),
    Field::new("keyExpiryDisabled", FLAG, Expected),
    Field::new("tags", LIST, Optional),
    Field::new("expires", TEXT, Optional),
    Field::new("isExternal", FLAG, Optional),
    Field::new("tailnetLockError", TEXT, Optional),
];
const ROUTE_FIELDS: [Field; 2] =
    [Field::new("advertisedRoutes", LIST, Expected), Field::new("enabledRoutes", LIST, Optional)];

/// Why a list gives no device to compare.
fn no_device(list: &RawAnswer) -> Outcome {
    match list.status {
        200 => Outcome::not_possible("the tailnet has no device yet"),
        status => Outcome::not_possible(format_args!("the list of devices is refused with HTTP {status}")),
    }
}

pub fn compare_fields(list: &RawAnswer) -> Outcome {
    let mut comparison = Comparison::default();
    let has_list = list.body.get("devices").is_some_and(|devices| devices.is_array() || devices.is_null());
    if list.status == 200 && !has_list {
        comparison.differs(LIST_CALL, "devices as a list", "no such list");
        comparison.breaks("the operator cannot list devices");
        return comparison.finish("");
    }
    let devices = own_devices(list);
    if devices.is_empty() {
        return no_device(list);
    }

    comparison.compare_fields(LIST_CALL, &devices, &FIELDS);
    if !devices.iter().any(|device| text(device, "name").contains('.')) {
        comparison.differs(LIST_CALL, "names with the tailnet's domain", "names without");
    }
    comparison.finish(format_args!("the fields of {} are as assumed", counted(devices.len(), "device")))
}

pub fn compare_routes(list: &RawAnswer) -> Outcome {
    let devices = own_devices(list);
    if devices.is_empty() {
        return no_device(list);
    }
    let mut comparison = Comparison::default();
    comparison.compare_fields(LIST_CALL, &devices, &ROUTE_FIELDS);

    let outcome = comparison.finish("routes are listed");
    let shows_a_route = devices.iter().any(|device| advertises_routes(device));
    if shows_a_route || !outcome.differences.is_empty() {
        return outcome;
    }
    Outcome::not_possible("no device shows a route; if one does advertise routes, report that as a bug")
}

/// Looks for one device that exists and one that does not, by ID and by each filter.
pub async fn compare_lookups(inspector: Inspector<'_>, lists: &TailnetLists<'_>) -> Result<Outcome, CallError> {
    let list = lists.devices().await?;
    // An ephemeral device could go between the calls.
    let is_usable = |device: &&Value| !text(device, "nodeId").is_empty() && device["isEphemeral"] != true;
    let usable = own_devices(list).into_iter().filter(is_usable);
    let Some(device) = usable.max_by_key(|device| advertises_routes(device)) else { return Ok(no_device(list)) };
    let id = text(device, "nodeId");
    // Headscale's IDs are numbers.
    let unused_id = if id.parse::<u64>().is_ok() { "2000000000" } else { "nDoctor1111CNTRL" };

    let filters = FILTERS.iter().filter(|(field, _call)| !text(device, field).is_empty());
    let filtered = filters.map(async |(field, call)| {
        let answer = inspector.get(DEVICES, &[(field, text(device, field))]).await?;
        Ok((*call, answer))
    });
    let (by_id, by_unused_id, by_unused_hostname, filtered) = tokio::try_join!(
        async { inspector.get(&["device", id], &[("fields", "all")]).await },
        async { inspector.get(&["device", unused_id], &[]).await },
        inspector.get(DEVICES, &[("hostname", "tailkeeper-doctor")]),
        try_join_all(filtered),
    )?;

    let mut comparison = Comparison::default();
    if by_id.body["nodeId"] != id {
        comparison.differs(GET_CALL, "a device that is listed", format_args!("HTTP {} without it", by_id.status));
        comparison.breaks("the operator cannot read a device by its ID");
    } else if advertises_routes(device) && !advertises_routes(&by_id.body) {
        comparison.differs(GET_CALL, "the routes that the list shows", "none");
    }
    if by_unused_id.status != 404 {
        comparison.differs(GET_CALL, "HTTP 404 for an unused ID", format_args!("HTTP {}", by_unused_id.status));
    }
    for (call, answer) in filtered {
        if !own_devices(&answer).iter().any(|found| found["nodeId"] == id) {
            comparison.differs(call, "the device that matches", format_args!("HTTP {} without it", answer.status));
            comparison.breaks("the operator cannot find a device by a filter");
        }
    }
    if !own_devices(&by_unused_hostname).is_empty() {
        comparison.differs(HOSTNAME_CALL, "only devices with that hostname", "others too");
    }
    Ok(comparison.finish("a device is found by its ID, name, hostname and machine key, and an unused ID gets 404"))
}

fn advertises_routes(device: &Value) -> bool {
    !items(&device["advertisedRoutes"]).is_empty()
}

pub async fn compare_headers(inspector: Inspector<'_>, lists: &TailnetLists<'_>) -> Result<Outcome, CallError> {
    let Inspector { client, deadline } = inspector;
    let (headers, list) = tokio::join!(deadline.wait_long(client.inspect_headers()), lists.devices());
    let list = list?;
    if list.status != 200 {
        return Ok(no_device(list));
    }
    let headers = headers.ok_or(CallError::TimedOut)??;

    let mut comparison = Comparison::default();
    if !headers.has_date {
        comparison.differs(LIST_CALL, "a Date header", "none");
    }
    if headers.is_gzipped {
        return Ok(comparison.finish("answers have a Date, and the list of devices comes with gzip"));
    }
    if list.size >= WORTH_COMPRESSING_BYTES {
        comparison.differs(LIST_CALL, "gzip", format_args!("{} KiB without", list.size >> 10));
    }
    Ok(comparison.finish("answers have a Date; the list of devices is too short to tell of gzip"))
}

fn text<'a>(device: &'a Value, field: &str) -> &'a str {
    device[field].as_str().unwrap_or_default()
}
