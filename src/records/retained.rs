//! The Secret that keeps a device's state after its parent has gone.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::Meta;

use super::record::Record;
use crate::base::TailnetName;

pub const TYPE: &str = "retained";
const ANNOTATION: &str = "tailkeeper.dev/retained";

/// The parent and the replica that a retained device belonged to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetainedDevice {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub ordinal: u32,
    pub hostname: String,
    pub tailnet: TailnetName,
    /// The tags that were last asked for.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Other tags that the device may have, as after a change that the tailnet refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_tags: Vec<String>,
    /// The UID of the object that is taking it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_by: Option<String>,
}

impl Record for RetainedDevice {
    const KEY: &str = ANNOTATION;
}

impl RetainedDevice {
    pub fn of(secret: &Meta) -> Option<Self> {
        Self::in_annotation(secret)
    }

    /// The merge patch that puts the record on the Secret.
    pub fn patch(&self) -> Value {
        json!({ "metadata": { "annotations": { ANNOTATION: json!(self).to_string() } } })
    }
}
