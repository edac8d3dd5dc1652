//! The record, on the child that goes last, of what it takes to finish a deletion without the parent.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_engine::{Child, Meta};
use tailkeeper_rules::tenancy::Usage;

use super::record::Record;
use super::selection::Selection;
use crate::base::TailnetName;

pub const ANNOTATION: &str = "tailkeeper.dev/parent";

/// What a child remembers of its parent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ParentRecord {
    pub uid: String,
    pub tailnet: TailnetName,
    /// The name that the replica's device asks for, in lower case.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
    /// The tags last asked for. They tell an edit from a take-over, should the edit drop the parent's own record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Whether the parent's deletion policy keeps its identity.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
    /// Other tags, which the replica's auth key has. The device has them once it has logged in.
    #[serde(rename = "keyTags", skip_serializing_if = "Vec::is_empty")]
    pub key_tags: Vec<String>,
    /// Whether the device was retained, and has yet to be entered in its new parent's record.
    #[serde(rename = "takenBack", skip_serializing_if = "std::ops::Not::not")]
    pub is_taken_back: bool,
    /// What the parent asked for when this child was last applied, and any other tag that its device may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Why the parent was ours then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
}

impl Record for ParentRecord {
    const KEY: &str = ANNOTATION;
}

impl ParentRecord {
    pub fn of(child: &Meta) -> Option<Self> {
        Self::in_annotation(child)
    }

    /// Adds the record to the child's annotations.
    pub fn put_on(&self, child: &mut Child) {
        child.body["metadata"]["annotations"][ANNOTATION] = json!(self).to_string().into();
    }
}
