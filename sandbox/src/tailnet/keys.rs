//! The calls on auth keys.

use std::time::Duration;

use serde_json::{Value, json};

use super::answer::{Answer, Refusal, not_found, permitted_tags, refuse};
use super::state::{AuthKey, KeyState, MAX_KEY_SECONDS, TailnetState};
use crate::server::Request;
use crate::{Call, ObjectExt, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call, request: &Request) -> Answer {
    let name = call.name.as_str();
    match (call.verb, call.subresource.as_str()) {
        (Verb::Create, "") if name.is_empty() => create_key(state, &call.json()),
        (Verb::List, "") => {
            // The API description: without it, a token is shown only OAuth clients.
            let wants_all = request.uri().query() == Some("all=true");
            Ok(
                json!({"keys": state.keys.iter().filter(|key| wants_all && key.is_valid()).map(key_json).collect::<Value>()}),
            )
        }
        (Verb::Get, "") => Ok(key_json(find_key(state, name)?)),
        // The API description has a 404. That a spent key gets it is a guess.
        (Verb::Delete, "") => {
            let key = find_key(state, name)?;
            if !key.is_valid() {
                return refuse(404, "not found");
            }
            key.state = KeyState::Revoked;
            Ok(Value::Null)
        }
        _ => refuse(405, "method not allowed"),
    }
}

fn find_key<'a>(state: &'a mut TailnetState, id: &str) -> Result<&'a mut AuthKey, Refusal> {
    state.keys.iter_mut().find(|key| key.id == id).ok_or_else(not_found)
}

/// The API description: the limits on the description and the expiry. The texts of the refusals are guesses.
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

/// The API description's fields. That a spent key shows as revoked is a guess.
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
