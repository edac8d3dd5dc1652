//! The calls that read a tailnet's settings.

use serde_json::json;

use super::answer::{Answer, refuse};
use super::state::TailnetState;
use crate::{Call, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call) -> Answer {
    match (call.resource.as_str(), call.verb, call.name.as_str()) {
        // The API description, `getTailnetSettings`.
        ("settings", Verb::List, "") => Ok(json!({"httpsEnabled": state.https, "devicesApprovalOn": false})),
        // The API description, `getDnsPreferences`.
        ("dns", Verb::Get, "preferences") => Ok(json!({"magicDNS": true})),
        // A guess.
        _ => refuse(405, "method not allowed"),
    }
}
