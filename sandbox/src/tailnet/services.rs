//! The calls on Tailscale Services. "The description" is Tailscale's OpenAPI description.

use serde_json::{Value, json};

use super::answer::{Answer, is_label, not_found, permitted_tags, refuse};
use super::state::{Device, TailnetState};
use crate::{Call, ObjectExt, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call) -> Answer {
    let name = call.name.as_str();
    match (call.verb, call.subresource.as_str()) {
        (Verb::List, "") => list_services(state),
        (Verb::Get, "") => get_service(state, name),
        (Verb::Get, "devices") => list_hosts(state, name),
        (Verb::Update, "") => put_service(state, name, call.json()),
        // The description: 200, or 404.
        (Verb::Delete, "") => state.services.remove(name).map(|_| Value::Null).ok_or_else(not_found),
        // A guess.
        _ => refuse(405, "method not allowed"),
    }
}

fn list_services(state: &TailnetState) -> Answer {
    if state.services.is_empty() && state.empty_service_list_is_404 {
        // Claimed in tailscale/tailscale#19471, and not confirmed.
        return Err(not_found());
    }
    // The description.
    Ok(json!({"vipServices": state.services.values().collect::<Vec<_>>()}))
}

fn get_service(state: &TailnetState, name: &str) -> Answer {
    if !state.services.contains_key(name) && is_name_of_device(state, name) {
        // Inferred from tailscale/tailscale#18399 and from clients that read before they write.
        return refuse(400, "name exists but is not a service");
    }
    // The description: the Service, or 404.
    state.services.get(name).cloned().ok_or_else(not_found)
}

fn list_hosts(state: &TailnetState, name: &str) -> Answer {
    // The description has this 404, the members of a host, the approval levels and "ready".
    let service = state.services.get(name).ok_or_else(not_found)?;
    let level = if state.unapproved.contains(name) { "not-approved" } else { "approved:auto" };
    let mut hosts = Vec::new();
    for device in state.devices.values().filter(|device| device.advertised_services.iter().any(|it| it == name)) {
        // The rule is from tailscale/tailscale#17692 and #18442. The second word is a guess.
        let configured = if serves_declared_ports(device, name, service) { "ready" } else { "partial" };
        hosts.push(json!({"stableNodeID": device.id, "approvalLevel": level, "configured": configured}));
    }
    Ok(json!({"hosts": hosts}))
}

fn serves_declared_ports(device: &Device, name: &str, service: &Value) -> bool {
    let Some(served) = device.service_ports.get(name) else { return true };
    declared_ports(service).iter().all(|port| served.contains(port))
}

/// The TCP ports that a host must serve, from entries such as `tcp:443` and `tcp:80-81`. `do-not-validate` has none.
pub(super) fn declared_ports(service: &Value) -> Vec<u16> {
    let mut ports = Vec::new();
    for range in service["ports"].items().iter().filter_map(|entry| entry.text().strip_prefix("tcp:")) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        if let (Ok(first), Ok(last)) = (first.parse::<u16>(), last.parse::<u16>()) {
            ports.extend(first..=last);
        }
    }
    ports
}

fn put_service(state: &mut TailnetState, name: &str, mut service: Value) -> Answer {
    let new_name = service["name"].text().to_owned();
    if !new_name.strip_prefix("svc:").is_some_and(|label| is_label(label) && label.len() <= 63) {
        // The rule is that of tailcfg.ServiceName. The words are a guess.
        return refuse(400, "invalid service name");
    }
    if is_name_of_device(state, &new_name) {
        // tailscale/tailscale#17693, and the client almeidapaulopt/tsdproxy.
        return refuse(409, "name is in use but is not a service");
    }
    if !service["tags"].items().is_empty() {
        // A guess: as for an auth key.
        permitted_tags(state, &service["tags"])?;
    }
    // The description has the rules for names and addresses. The words of each refusal are a guess.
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

fn is_name_of_device(state: &TailnetState, name: &str) -> bool {
    let domain = format!("{}.{}", name.trim_start_matches("svc:"), state.suffix);
    state.devices.values().any(|device| device.name == domain)
}
