//! What users can set that feeds a Pod template.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Serialize;
use serde_json::json;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Cached, sha256_hex};

use super::image;
use crate::base::Settings;
use crate::records::template::TemplateRecord;

/// The name of the input that gives the first container its image.
pub(super) const IMAGE: &str = "image";
/// The name of the input that is the spec of the ProxyClass.
pub(super) const CLASS: &str = "class";

/// Digests of the user's settings for a Pod template.
///
/// A running template changes only along with one of these, so a kind must list all that its template reads. They are
/// compared across releases: give a new input a new name, and never change the form of one that exists.
#[derive(Default)]
pub struct Inputs {
    /// Each input's digest, by its name.
    pub(super) digests: BTreeMap<String, String>,
    /// The values of those inputs that are images, by name.
    images: BTreeMap<&'static str, String>,
    /// The digests that inputs had before a release recorded them.
    unset: BTreeMap<&'static str, String>,
    class_name: Option<String>,
    /// The first container's image, if a user has chosen it.
    pub(super) named_image: Option<String>,
    /// A kind's own annotation of the workload that asks for a refresh.
    pub(super) refresh_annotation: Option<&'static str>,
    /// Whether a running template is replaced only by a refresh, because its Pod holds data.
    pub(super) is_pinned: bool,
}

impl Inputs {
    /// The inputs that every workload with the proxy image has: its class and that image.
    pub fn of_proxy(settings: &Settings, class: Option<&Cached<ProxyClass>>) -> Self {
        // A default tag is tailkeeper's choice and not the user's, so a release that raises it restarts nothing.
        let image = settings.proxy_image.as_str();
        let setting = if settings.proxy_image_is_default { image::repository(image) } else { image };
        let named_image = image::named(settings, class.map(Deref::deref));
        Self::default().with_class(class).with_image(setting).with_named_image(named_image)
    }

    /// Adds an input under a name of its own.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.digests.insert(name.into(), digest(value));
        self
    }

    /// Adds an input that earlier releases did not offer. It may be set in the very change that upgrades the operator.
    pub fn with_new<T: Serialize + Default>(mut self, name: &'static str, value: T) -> Self {
        self.unset.insert(name, digest(T::default()));
        self.with(name, value)
    }

    /// Adds a ProxyClass's spec. It is taken as stored, since our type for it may gain fields.
    pub fn with_class(mut self, class: Option<&Cached<ProxyClass>>) -> Self {
        self.class_name = class.map(|class| class.name().into());
        self.with(CLASS, class.map(|class| class.object.json()["spec"].take()))
    }

    /// Adds the setting that gives the first container its image.
    pub fn with_image(self, setting: &str) -> Self {
        self.with_other_image(IMAGE, setting)
    }

    /// Adds a setting that gives any container its image, under a name of its own.
    pub fn with_other_image(mut self, name: &'static str, setting: &str) -> Self {
        self.images.insert(name, setting.into());
        self.with(name, setting)
    }

    /// Notes the first container's image, if a user has chosen it in any way.
    pub fn with_named_image(self, image: Option<&str>) -> Self {
        Self { named_image: image.map(Into::into), ..self }
    }

    /// Sets whether a running template is replaced only by a refresh, and not when an input changes.
    pub fn pinned(self, is_pinned: bool) -> Self {
        Self { is_pinned, ..self }
    }

    /// Lets this annotation of the workload ask for a refresh too.
    pub fn refreshed_by(self, annotation: &'static str) -> Self {
        Self { refresh_annotation: Some(annotation), ..self }
    }

    /// The name of the class, which is empty for the default class and for none. `None` if the kind takes no class.
    pub(super) fn chosen_class(&self, settings: &Settings) -> Option<String> {
        if !self.digests.contains_key(CLASS) {
            return None;
        }
        match &self.class_name {
            Some(name) if settings.default_proxy_class.as_ref() != Some(name) => Some(name.clone()),
            _ => Some(String::new()),
        }
    }

    /// The names of the inputs that the user has changed since the `earlier` record was written.
    pub(super) fn changed_since(&self, earlier: &TemplateRecord) -> Vec<&str> {
        let mut changed = Vec::new();
        for (name, digest) in &self.digests {
            // Any other input that only one side has came or went with a release, which is no change of the user's.
            let Some(earlier_digest) = earlier.inputs.get(name).or(self.unset.get(name.as_str())) else { continue };
            if earlier_digest != digest && !self.is_new_default(name, earlier_digest, earlier) {
                changed.push(name.as_str());
            }
        }
        changed
    }

    /// Whether an input is an image that has only gone from the default of an earlier release of ours to today's.
    fn is_new_default(&self, name: &str, earlier_digest: &str, earlier: &TemplateRecord) -> bool {
        let Some(setting) = self.images.get(name) else { return false };
        let defaults = image::earlier_defaults(setting, earlier.default_release.as_deref());
        defaults.iter().any(|default| digest(default) == earlier_digest)
    }
}

fn digest(value: impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    sha256_hex(value.to_string())[..8].into()
}
