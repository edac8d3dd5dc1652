//! The calls that read a tailnet's settings.

use serde_json::json;

use super::answer::{Answer, refuse};
use super::state::TailnetState;
use crate::{Call, Verb};

pub(super) fn answer(state: &mut TailnetState, call: &Call) -> Answer {
    match (call.verb, call.subresource.as_str()) {
        (Verb::List, "") => Ok(json!({"httpsEnabled": state.https, "devicesApprovalOn": false})),
        _ => refuse(405, "method not allowed"),
    }
}
