//! Settings that are copied into children, where the API server would refuse them long after the apply.

use std::collections::BTreeMap;

use tailkeeper_api::{Container, Placement};

use super::{Review, syntax};
use crate::{FieldPath, RuleId, finding::quote};

pub const STATEFUL_SET: &str = "spec.statefulSet";
pub const POD: &str = "spec.statefulSet.pod";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

type Map = BTreeMap<String, String>;

impl Review<'_> {
    /// The labels and annotations under `parent`. The operator sets the `reserved` labels itself.
    pub(super) fn child_metadata(&mut self, parent: &'static str, labels: &Map, annotations: &Map, reserved: &[&str]) {
        let field = FieldPath::new(parent).field("labels");
        self.label_map(field.clone(), labels);
        for key in reserved.iter().filter(|key| labels.contains_key(**key)) {
            self.report(RuleId::ValueOverridden, field.clone(), format!("the operator sets the label {key} itself"));
        }
        let field = FieldPath::new(parent).field("annotations");
        self.settings_on_child(&field, annotations);
        self.annotation_map(field, annotations);
    }

    pub(super) fn label_map(&mut self, field: FieldPath, labels: &Map) {
        for (key, value) in labels {
            if !syntax::is_label_key(key) {
                self.report(RuleId::LabelSyntax, field.clone(), format!("{} is not a label key", quote(key)));
            }
            if !syntax::is_label_value(value) {
                self.report(RuleId::LabelSyntax, field.clone(), format!("{} is not a label value", quote(value)));
            }
        }
    }

    pub(super) fn annotation_map(&mut self, field: FieldPath, annotations: &Map) {
        for key in annotations.keys().filter(|key| !syntax::is_label_key(&key.to_ascii_lowercase())) {
            self.report(RuleId::AnnotationSyntax, field.clone(), format!("{} is not an annotation key", quote(key)));
        }
        if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
            self.report_with_fix(RuleId::AnnotationSyntax, field, "holds more than 256 KiB", "shorten or remove some");
        }
    }

    pub(super) fn placement(&mut self, pod: &'static str, placement: &Placement) {
        self.label_map(FieldPath::new(pod).field("nodeSelector"), &placement.node_selector);
        for toleration in placement.tolerations.iter().filter(|it| it.operator.as_deref() == Some("Exists")) {
            if let Some(value) = toleration.value.as_deref().filter(|value| !value.is_empty()) {
                let problem = format!("a toleration with operator Exists has the value {}", quote(value));
                let fix = "remove the value, or use operator Equal";
                self.report_with_fix(RuleId::PodSpecInvalid, FieldPath::new(pod).field("tolerations"), problem, fix);
            }
        }
    }

    /// An empty image means the default.
    pub(super) fn image(&mut self, field: FieldPath, image: Option<&str>) {
        if let Some(image) = image.filter(|image| !image.is_empty() && syntax::image_path(image).is_none()) {
            self.report(RuleId::ImageSyntax, field, format!("{} is not an image reference", quote(image)));
        }
    }

    /// The main container, which is the Pod's field `name`.
    pub(super) fn main_container(&mut self, name: &'static str, container: &Container) {
        let field = |child| FieldPath::new(POD).field(name).field(child);
        self.image(field("image"), container.image.as_deref());
        let Some(resources) = &container.resources else { return };
        for (resource, request) in resources.requests.iter().flatten() {
            let limit = resources.limits.as_ref().and_then(|limits| syntax::quantity(&limits.get(resource)?.0));
            if syntax::quantity(&request.0).zip(limit).is_some_and(|(request, limit)| request > limit) {
                let problem = format!("the request for {} is above its limit", quote(resource));
                self.report_with_fix(
                    RuleId::PodSpecInvalid,
                    field("resources"),
                    problem,
                    "lower the request, or raise the limit",
                );
            }
        }
    }
}
