//! The calls on devices.

use serde_json::{Value, json};

use super::answer::{Answer, Refusal, not_found, permitted_tags, refuse};
use super::state::{Device, TailnetState};
use crate::server::{Request, query_pairs};
use crate::{Call, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call, request: &Request) -> Answer {
    let name = call.name.as_str();
    match (call.verb, call.subresource.as_str()) {
        (Verb::List, "") => Ok(list_devices(state, request)),
        // The API description: 404 for a device that is not found, and `fields` as on the list.
        (Verb::Get, "") => {
            let device = find_device(state, name)?.clone();
            Ok(requested_fields(state, &device, request))
        }
        // The description lists no 404 here. The official operator expects one for a device that is gone.
        (Verb::Delete, "") => {
            let id = find_device(state, name)?.id.clone();
            state.devices.remove(&id);
            Ok(Value::Null)
        }
        // The API description.
        (Verb::Create, "tags") => {
            let tags = permitted_tags(state, &call.json()["tags"])?;
            find_device(state, name)?.tags = tags;
            Ok(Value::Null)
        }
        // The API description: an empty name is made from the hostname again.
        (Verb::Create, "name") if call.json()["name"] == "" => {
            let Device { id, hostname, .. } = find_device(state, name)?.clone();
            find_device(state, name)?.name = state.free_name(&hostname, &id);
            Ok(Value::Null)
        }
        _ => refuse(405, "method not allowed"),
    }
}

fn find_device<'a>(state: &'a mut TailnetState, id: &str) -> Result<&'a mut Device, Refusal> {
    // The API description: 400 for an invalid ID, and either ID in a path.
    if id.is_empty() {
        return refuse(400, "invalid device");
    }
    let legacy_id = id.parse().ok();
    state.devices.values_mut().find(|it| it.id == id || Some(it.legacy_id) == legacy_id).ok_or_else(not_found)
}

/// The API description: exact filters on top-level fields, and no pages. tailscale/tailscale#8707: no shared-in device.
fn list_devices(state: &TailnetState, request: &Request) -> Value {
    let filters = query_pairs(request);
    let wanted = |device: &Value| {
        filters.iter().filter(|(field, _)| field != "fields").all(|(field, value)| match &device[field] {
            Value::Array(items) => items.iter().any(|item| item == value),
            other => other.to_string().trim_matches('"') == value,
        })
    };
    let listed =
        state.devices.values().filter(|device| device.is_listed).map(|device| requested_fields(state, device, request));
    json!({"devices": listed.filter(wanted).collect::<Value>()})
}

/// The API description: routes come only with `fields=all`.
fn requested_fields(state: &TailnetState, device: &Device, request: &Request) -> Value {
    let mut answer = device_json(device);
    if query_pairs(request).contains(&("fields".into(), "all".into())) {
        let enabled = device.advertised_routes.iter().filter(|route| !state.unapproved.contains(*route));
        answer["enabledRoutes"] = enabled.cloned().collect();
        answer["advertisedRoutes"] = json!(device.advertised_routes);
    }
    answer
}

/// The API description's fields. Tailscale's Go client says that `lastSeen` is absent while a device is connected.
fn device_json(device: &Device) -> Value {
    let mut answer = json!({
        "id": device.legacy_id.to_string(),
        "nodeId": device.id,
        "machineKey": device.machine_key,
        "name": device.name,
        "hostname": device.hostname,
        "addresses": device.addresses,
        "tags": device.tags,
        "user": device.name,
        "authorized": device.authorized,
        "tailnetLockError": if device.locked_out { "node key is not signed" } else { "" },
        "isEphemeral": false,
        "isExternal": false,
        "connectedToControl": device.online,
        "keyExpiryDisabled": !device.expired,
        "created": format!("{:.0}", device.created),
        "expires": if device.expired { format!("{:.0}", device.created) } else { "0001-01-01T00:00:00Z".into() },
        "os": "linux",
    });
    if !device.online {
        answer["lastSeen"] = crate::json::now().into();
    }
    answer
}
