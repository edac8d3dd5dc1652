//! The calls of the Tailscale HTTP API.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{AuthKey, Device, KeyState, Scope, TailnetState, oauth, state::MAX_KEY_SECONDS};
use crate::{
    Call, ObjectExt, Traffic, Verb,
    server::{Request, Response, query_pairs, respond_json},
};

pub(super) struct Refusal(u16, String);
pub(super) type Answer = Result<Value, Refusal>;

pub(super) fn refuse<T>(code: u16, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(code, message.into()))
}

pub(super) async fn handle(
    state: &watch::Sender<TailnetState>,
    traffic: &Traffic,
    request: Request,
) -> Option<Response> {
    let call = classify(&request);
    let apply = async {
        let mut answer = refuse(500, "unanswered");
        // Reads wake no proxy.
        state.send_if_modified(|state| {
            answer = route(state, &call, &request);
            !matches!(call.verb, Verb::Get | Verb::List)
        });
        Some(match answer {
            Ok(body) => respond_json(200, &body),
            Err(Refusal(code, message)) => respond_json(code, &json!({"message": message})),
        })
    };
    traffic.pass(call.clone(), apply).await
}

fn classify(request: &Request) -> Call {
    let path = request.uri().path().replace("%3A", ":").replace("%3a", ":");
    let segments: Vec<_> = path.strip_prefix("/api/v2/").unwrap_or_default().split('/').collect();
    let (resource, rest) = match segments.as_slice() {
        ["oauth", rest @ ..] => ("oauth", rest),
        ["device", rest @ ..] if !rest.is_empty() => ("devices", rest),
        ["tailnet", "-", "vip-services", rest @ ..] => ("services", rest),
        ["tailnet", "-", "services", rest @ ..] if rest.len() == 2 => ("services", rest),
        ["tailnet", "-", "keys", rest @ ..] => ("keys", rest),
        ["tailnet", "-", resource @ ("devices" | "settings")] => (*resource, &[][..]),
        _ => ("", &[][..]),
    };
    Call {
        replica: String::new(),
        verb: match *request.method() {
            Method::GET if rest.is_empty() => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ => Verb::Patch,
        },
        resource: resource.to_owned(),
        subresource: rest.get(1..).unwrap_or_default().join("/"),
        namespace: String::new(),
        name: rest.first().copied().unwrap_or_default().to_owned(),
        uri: request.uri().to_string(),
        dry_run: false,
        body: bytes::Bytes::copy_from_slice(request.body()),
        status: None,
    }
}

fn route(state: &mut TailnetState, call: &Call, request: &Request) -> Answer {
    let name = call.name.as_str();
    let scope = match (call.resource.as_str(), call.verb, name) {
        ("oauth", Verb::Create, "token") => return oauth::client_credentials(state, request),
        ("oauth", Verb::Create, "token-exchange") => return oauth::exchange(state, request),
        ("keys", ..) => Scope::AuthKeys,
        ("devices", ..) => Scope::Devices,
        ("services", ..) => Scope::Services,
        ("settings", ..) => Scope::Settings,
        _ => return refuse(404, "not found"),
    };
    oauth::authorize(state, request, scope)?;
    match (scope, call.verb, call.subresource.as_str()) {
        (Scope::AuthKeys, Verb::Create, "") if name.is_empty() => create_key(state, &call.json()),
        (Scope::AuthKeys, Verb::List, "") => {
            // Without it, a token is shown only OAuth clients.
            let wants_all = request.uri().query() == Some("all=true");
            Ok(
                json!({"keys": state.keys.iter().filter(|key| wants_all && key.is_valid()).map(key_json).collect::<Value>()}),
            )
        }
        (Scope::AuthKeys, Verb::Get, "") => Ok(key_json(find_key(state, name)?)),
        (Scope::AuthKeys, Verb::Delete, "") => {
            let key = find_key(state, name)?;
            if !key.is_valid() {
                return refuse(404, "not found");
            }
            key.state = KeyState::Revoked;
            Ok(Value::Null)
        }
        (Scope::Devices, Verb::List, "") => Ok(list_devices(state, request)),
        (Scope::Devices, Verb::Get, "") => Ok(device_json(find_device(state, name)?)),
        (Scope::Devices, Verb::Delete, "") => {
            let id = find_device(state, name)?.id.clone();
            state.devices.remove(&id);
            Ok(Value::Null)
        }
        (Scope::Devices, Verb::Create, "tags") => {
            let tags = permitted_tags(state, &call.json()["tags"])?;
            find_device(state, name)?.tags = tags;
            Ok(Value::Null)
        }
        (Scope::Devices, Verb::Create, "name") if call.json()["name"] == "" => {
            let Device { id, hostname, .. } = find_device(state, name)?.clone();
            find_device(state, name)?.name = state.free_name(&hostname, &id);
            Ok(Value::Null)
        }
        (Scope::Services, Verb::List, "") => Ok(json!({"vipServices": state.services.values().collect::<Vec<_>>()})),
        (Scope::Services, Verb::Get, "") => state.services.get(name).cloned().ok_or_else(not_found),
        (Scope::Services, Verb::Get, "devices") => list_hosts(state, name),
        (Scope::Services, Verb::Update, "") => put_service(state, name, call.json()),
        (Scope::Services, Verb::Delete, "") => state.services.remove(name).map(|_| Value::Null).ok_or_else(not_found),
        (Scope::Settings, Verb::List, "") => Ok(json!({"httpsEnabled": state.https, "devicesApprovalOn": false})),
        _ => refuse(405, "method not allowed"),
    }
}

fn not_found() -> Refusal {
    Refusal(404, "not found".into())
}

fn find_key<'a>(state: &'a mut TailnetState, id: &str) -> Result<&'a mut AuthKey, Refusal> {
    state.keys.iter_mut().find(|key| key.id == id).ok_or_else(not_found)
}

fn find_device<'a>(state: &'a mut TailnetState, id: &str) -> Result<&'a mut Device, Refusal> {
    if id.is_empty() {
        return refuse(400, "invalid device");
    }
    let legacy_id = id.parse().ok();
    state.devices.values_mut().find(|it| it.id == id || Some(it.legacy_id) == legacy_id).ok_or_else(not_found)
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn permitted_tags(state: &TailnetState, tags: &Value) -> Result<Vec<String>, Refusal> {
    let tags: Vec<_> = tags.items().iter().map(|tag| tag.text().to_owned()).collect();
    let permitted = |tag: &str| tag.strip_prefix("tag:").is_some_and(is_label) && !state.forbidden_tags.contains(tag);
    let refused: Vec<_> = tags.iter().map(String::as_str).filter(|tag| !permitted(tag)).collect();
    if tags.is_empty() || !refused.is_empty() {
        return refuse(400, format!("requested tags [{}] are invalid or not permitted", refused.join(" ")));
    }
    Ok(tags)
}

fn create_key(state: &mut TailnetState, body: &Value) -> Answer {
    let options = &body["capabilities"]["devices"]["create"];
    let tags = permitted_tags(state, &options["tags"])?;
    let description = body["description"].text();
    if description.len() > 50 || !description.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == ' ') {
        return refuse(400, "keys: description had invalid characters or is longer than 50 characters");
    }
    let seconds = body["expirySeconds"].as_u64().filter(|seconds| *seconds > 0).unwrap_or(MAX_KEY_SECONDS);
    if seconds > MAX_KEY_SECONDS {
        return refuse(400, "keys: expiry is longer than 90 days");
    }
    let key = state.add_key(&tags);
    key.description = description.to_owned();
    key.expires = key.created + Duration::from_secs(seconds);
    [key.reusable, key.ephemeral, key.preauthorized] =
        ["reusable", "ephemeral", "preauthorized"].map(|flag| options[flag] == true);
    let mut answer = key_json(key);
    answer["key"] = key.secret.clone().into();
    Ok(answer)
}

fn key_json(key: &AuthKey) -> Value {
    let options = json!({"reusable": key.reusable, "ephemeral": key.ephemeral, "preauthorized": key.preauthorized, "tags": key.tags});
    let mut answer = json!({
        "id": key.id,
        "keyType": "auth",
        "description": key.description,
        "created": format!("{:.0}", key.created),
        "expires": format!("{:.0}", key.expires),
        "expirySeconds": key.expires.as_second() - key.created.as_second(),
        "capabilities": {"devices": {"create": options}},
    });
    if !key.is_valid() {
        answer["invalid"] = true.into();
    }
    if matches!(key.state, KeyState::Revoked | KeyState::Used(_)) {
        answer["revoked"] = crate::json::now().into();
    }
    answer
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

fn list_hosts(state: &TailnetState, name: &str) -> Answer {
    state.services.get(name).ok_or_else(not_found)?;
    let level = if state.unapproved.contains(name) { "not-approved" } else { "approved:auto" };
    let hosts = state.devices.values().filter(|device| device.advertised_services.iter().any(|it| it == name));
    Ok(json!({"hosts": hosts.map(|host| json!({"stableNodeID": host.id, "approvalLevel": level})).collect::<Value>()}))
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
