//! What the answers of the simulated API share.

use serde_json::Value;

use super::TailnetState;
use crate::ObjectExt;

/// An HTTP status and its message.
pub(super) struct Refusal(pub u16, pub String);
pub(super) type Answer = Result<Value, Refusal>;

pub(super) fn refuse<T>(code: u16, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(code, message.into()))
}

pub(super) fn not_found() -> Refusal {
    Refusal(404, "not found".into())
}

pub(super) fn is_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// The status and its text are those in users' bug reports.
pub(super) fn permitted_tags(state: &TailnetState, tags: &Value) -> Result<Vec<String>, Refusal> {
    let tags: Vec<_> = tags.items().iter().map(|tag| tag.text().to_owned()).collect();
    let permitted = |tag: &str| tag.strip_prefix("tag:").is_some_and(is_label) && !state.forbidden_tags.contains(tag);
    let refused: Vec<_> = tags.iter().map(String::as_str).filter(|tag| !permitted(tag)).collect();
    if tags.is_empty() || !refused.is_empty() {
        return refuse(400, format!("requested tags [{}] are invalid or not permitted", refused.join(" ")));
    }
    Ok(tags)
}
