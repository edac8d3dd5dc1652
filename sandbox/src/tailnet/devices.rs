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
        (Verb::Get, "") => Ok(device_json(find_device(state, name)?)),
        (Verb::Delete, "") => {
            let id = find_device(state, name)?.id.clone();
            state.devices.remove(&id);
            Ok(Value::Null)
        }
        (Verb::Create, "tags") => {
            let tags = permitted_tags(state, &call.json()["tags"])?;
            find_device(state, name)?.tags = tags;
            Ok(Value::Null)
        }
        (Verb::Create, "name") if call.json()["name"] == "" => {
            let Device { id, hostname, .. } = find_device(state, name)?.clone();
            find_device(state, name)?.name = state.free_name(&hostname, &id);
            Ok(Value::Null)
        }
        _ => refuse(405, "method not allowed"),
    }
}

fn find_device<'a>(state: &'a mut TailnetState, id: &str) -> Result<&'a mut Device, Refusal> {
    if id.is_empty() {
        return refuse(400, "invalid device");
    }
    let legacy_id = id.parse().ok();
    state.devices.values_mut().find(|it| it.id == id || Some(it.legacy_id) == legacy_id).ok_or_else(not_found)
}

fn list_devices(state: &TailnetState, request: &Request) -> Value {
    let filters = query_pairs(request);
    let wanted = |device: &Value| {
        filters.iter().filter(|(field, _)| field != "fields").all(|(field, value)| match &device[field] {
            Value::Array(items) => items.iter().any(|item| item == value),
            other => other.to_string().trim_matches('"') == value,
        })
    };
    let listed = |device: &Device| {
        let mut answer = device_json(device);
        if filters.contains(&("fields".into(), "all".into())) {
            let enabled = device.advertised_routes.iter().filter(|route| !state.unapproved.contains(*route));
            answer["enabledRoutes"] = enabled.cloned().collect();
            answer["advertisedRoutes"] = json!(device.advertised_routes);
        }
        answer
    };
    json!({"devices": state.devices.values().map(listed).filter(wanted).collect::<Value>()})
}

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
