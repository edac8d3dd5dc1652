//! What users can set that feeds a Pod template.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Cached, sha256_hex};

use super::image;
use crate::base::Settings;

pub(super) const IMAGE: &str = "image";

/// A running template changes only along with one of these, so a kind must list all that its template reads.
///
/// They are compared across releases. Give a new input a new name, and never change the form of one that exists.
#[derive(Default)]
pub struct Inputs {
    pub(super) digests: BTreeMap<String, String>,
    pub(super) named_image: Option<String>,
    /// A kind's own annotation of the workload that asks for a refresh.
    pub(super) refresh_annotation: Option<&'static str>,
    /// Whether a running template goes only with a refresh, as its Pod holds data.
    pub(super) is_pinned: bool,
}

impl Inputs {
    /// Those of every workload with the proxy image.
    pub fn of_proxy(settings: &Settings, class: Option<&Cached<ProxyClass>>) -> Self {
        // A default tag is tailkeeper's choice and not the user's, so a release that raises it restarts nothing.
        let image = settings.proxy_image.as_str();
        let setting = if settings.proxy_image_is_default { image::repository(image) } else { image };
        Self::default()
            .with_class(class)
            .with_image(setting)
            .with_named_image(image::named(settings, class.map(|it| &**it)))
    }

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        let mut value = json!(value);
        value.sort_all_objects();
        self.digests.insert(name.into(), sha256_hex(value.to_string())[..8].into());
        self
    }

    /// The spec is taken as stored, since our type for it may gain fields.
    pub fn with_class(self, class: Option<&Cached<ProxyClass>>) -> Self {
        self.with("class", class.map(|class| class.object.json()["spec"].take()))
    }

    /// For the setting that gives the first container its image.
    pub fn with_image(self, setting: &str) -> Self {
        self.with(IMAGE, setting)
    }

    /// For the first container's image, if a user has chosen it in any way.
    pub fn with_named_image(self, image: Option<&str>) -> Self {
        Self { named_image: image.map(Into::into), ..self }
    }

    pub fn pinned(self, is_pinned: bool) -> Self {
        Self { is_pinned, ..self }
    }

    pub fn refreshed_by(self, annotation: &'static str) -> Self {
        Self { refresh_annotation: Some(annotation), ..self }
    }

    /// An input that only one side has came or went with a release, which is no change of the user's.
    pub(super) fn changed_since(&self, earlier: &BTreeMap<String, String>) -> Vec<&str> {
        let changed = self.digests.iter().filter(|(name, digest)| earlier.get(*name).is_some_and(|it| it != *digest));
        changed.map(|(name, _)| name.as_str()).collect()
    }
}
