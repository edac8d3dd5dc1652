//! The calls on Tailscale Services.

use serde_json::{Value, json};

use super::answer::{Answer, is_label, not_found, permitted_tags, refuse};
use super::state::TailnetState;
use crate::{Call, ObjectExt, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call) -> Answer {
    let name = call.name.as_str();
    match (call.verb, call.subresource.as_str()) {
        (Verb::List, "") => Ok(json!({"vipServices": state.services.values().collect::<Vec<_>>()})),
        (Verb::Get, "") => state.services.get(name).cloned().ok_or_else(not_found),
        (Verb::Get, "devices") => list_hosts(state, name),
        (Verb::Update, "") => put_service(state, name, call.json()),
        (Verb::Delete, "") => state.services.remove(name).map(|_| Value::Null).ok_or_else(not_found),
        _ => refuse(405, "method not allowed"),
    }
}

fn list_hosts(state: &TailnetState, name: &str) -> Answer {
    state.services.get(name).ok_or_else(not_found)?;
    let level = if state.unapproved.contains(name) { "not-approved" } else { "approved:auto" };
    let hosts = state.devices.values().filter(|device| device.advertised_services.iter().any(|it| it == name));
    Ok(json!({"hosts": hosts.map(|host| json!({"stableNodeID": host.id, "approvalLevel": level})).collect::<Value>()}))
}

fn put_service(state: &mut TailnetState, name: &str, mut service: Value) -> Answer {
    let new_name = service["name"].text().to_owned();
    let Some(label) = new_name.strip_prefix("svc:").filter(|label| is_label(label) && label.len() <= 63) else {
        return refuse(400, "invalid service name");
    };
    let domain = format!("{label}.{}", state.suffix);
    if state.devices.values().any(|device| device.name == domain) {
        return refuse(400, "name exists but is not a service");
    }
    if !service["tags"].items().is_empty() {
        permitted_tags(state, &service["tags"])?;
    }
    let addrs = &service["addrs"];
    match state.services.get(name) {
        None if new_name != name => return refuse(400, "service name in the body differs from the path"),
        None => service["addrs"] = json!(state.allocate_addresses()),
        Some(_) if new_name != name && state.services.contains_key(&new_name) => return refuse(400, "name is taken"),
        Some(old) if addrs.items().len() != 2 || !addrs.items().contains(&old["addrs"][1]) => {
            return refuse(400, "an update must carry both addresses, and the IPv6 one cannot change");
        }
        Some(_) => {}
    }
    state.services.remove(name);
    state.services.insert(new_name, service.clone());
    Ok(service)
}
