//! What a workload's Pod template was made from, and the template itself while that is inherited.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailkeeper_engine::{Kind, Object};

use super::record::Record;
use crate::base::Subject;
use crate::cache::{Index, ObjectExt, View};

pub const ANNOTATION: &str = "tailkeeper.dev/template";

/// What a StatefulSet or Deployment records of its Pod template, to tell later what has changed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRecord {
    /// A digest of each thing that users can set and that feeds the template.
    pub inputs: BTreeMap<String, String>,
    /// The ProxyClass that the object chose, or empty if it has the default. Earlier releases did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// A digest of the template that was generated from the inputs.
    pub generated: String,
    /// The image of that template's first container.
    pub image: String,
    /// Whether a user had chosen that image.
    pub is_image_named: bool,
    /// The Tailscale release of the default images at that time. Without one, they were `latest` and `stable`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_release: Option<String>,
    /// When the official operator had last written the workload. A later write of its makes the record void.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub official_write: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
}

/// A template that runs in place of the generated one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inherited {
    /// The fields that a refresh would change.
    pub differences: Vec<String>,
    pub template: Value,
}

impl Record for TemplateRecord {
    const KEY: &str = ANNOTATION;
}

impl TemplateRecord {
    pub fn of(workload: &Object) -> Option<Self> {
        Self::in_annotation(&workload.meta)
    }
}

impl Inherited {
    /// A subject's workload, if its template is inherited.
    pub fn of<'a>(view: &View<'a>, owner: &Subject) -> Option<(&'a Arc<Object>, Self)> {
        view.members(&Index::Children(owner.clone())).iter().find_map(Self::in_workload)
    }

    /// Every workload of ours whose template is inherited.
    pub fn all<'a>(view: &View<'a>) -> Vec<(&'a Arc<Object>, Self)> {
        let workloads = view.objects(Kind::STATEFUL_SET).chain(view.objects(Kind::DEPLOYMENT));
        workloads.filter(|workload| workload.owner().is_some()).filter_map(Self::in_workload).collect()
    }

    fn in_workload(workload: &Arc<Object>) -> Option<(&Arc<Object>, Self)> {
        let inherited = TemplateRecord::of(workload)?.inherited?;
        Some((workload, inherited))
    }
}
