//! The `tailscale.com/` annotations of an object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_api::{
    Metadata, ProxyGroup, Tag,
    annotations::{self, EXPOSE, OLD_TAILNET_IP, PREFIX, PROXY_CLASS, PROXY_GROUP, Switch, TAGS, is_known},
};

use super::{Review, placement};
use crate::{
    FieldPath, RuleId,
    finding::{nearest, quote},
};

/// For how many unknown keys of one object the nearest known one is sought, which is slow.
const MAX_SUGGESTIONS: usize = 16;

/// Without one of these, an object may be open to more than its author meant.
const RESTRICTING: [&str; 3] = [TAGS, PROXY_GROUP, PROXY_CLASS];

/// The annotations that one sort of object reads.
pub struct Reader {
    /// Completes "has no effect on".
    pub description: &'static str,
    pub reads: &'static [&'static str],
    /// What to do about the others.
    pub fix: &'static str,
}

impl Reader {
    pub const fn new(description: &'static str, reads: &'static [&'static str]) -> Self {
        Self { description, reads, fix: "remove it" }
    }
}

impl Review<'_> {
    pub(super) fn annotations<'m>(&mut self, entries: impl Iterator<Item = (&'m str, &'m str)>, reader: &Reader) {
        let entries: Vec<_> = entries.filter(|(key, _)| key.starts_with(PREFIX)).collect();
        // Settings are often left in place while exposure is switched off.
        let is_parked = entries.contains(&(EXPOSE, Switch::EXPOSE.off));
        let mut unknown_keys = 0;
        for &(key, value) in entries.iter().take(super::MAX_FINDINGS_PER_RULE.into()) {
            if !is_known(key) {
                unknown_keys += 1;
                if unknown_keys > MAX_SUGGESTIONS {
                    self.report(RuleId::AnnotationUnknown, FieldPath::annotation(key), "is not a known annotation");
                    continue;
                }
                let current = annotations::ALL
                    .iter()
                    .filter(|known| **known != OLD_TAILNET_IP)
                    .map(|known| &known[PREFIX.len()..]);
                let Some(meant) = nearest(&key[PREFIX.len()..], current).map(|name| format!("{PREFIX}{name}")) else {
                    self.report(RuleId::AnnotationUnknown, FieldPath::annotation(key), "is not a known annotation");
                    continue;
                };
                let is_served = !is_parked && reader.reads.iter().any(|read| RESTRICTING.contains(read));
                let is_lost = RESTRICTING.contains(&meant.as_str()) && entries.iter().all(|(set, _)| *set != meant);
                let rule = if is_served && is_lost { RuleId::AnnotationMisspelt } else { RuleId::AnnotationUnknown };
                let fix = match placement::kind_that_never_reads(self.resource, &meant) {
                    Some(kind) => format!("remove it, as the nearest one ({meant}) has no effect on {kind} either"),
                    None => format!("correct it (the nearest is {meant}), or remove it"),
                };
                self.report_with_fix(rule, FieldPath::annotation(key), "is not a known annotation", fix);
                continue;
            }
            if let Some(Switch { on, off, .. }) = Switch::ALL.iter().copied().find(|switch| switch.key == key)
                && ![on, off].contains(&value)
                && reader.reads.contains(&key)
            {
                let (problem, fix) = (format!("{} counts as off", quote(value)), format!("use {on:?} or {off:?}"));
                self.report_with_fix(RuleId::AnnotationValue, FieldPath::annotation(key), problem, fix);
            }
            if !is_parked && !reader.reads.contains(&key) {
                let kind = placement::kind_that_never_reads(self.resource, key);
                let problem = format!("has no effect on {}", kind.unwrap_or(reader.description));
                let fix = self.where_it_belongs(key, value, reader);
                self.report_with_fix(RuleId::AnnotationIgnored, FieldPath::annotation(key), problem, fix);
            }
        }
        let Some(metadata) = self.resource.tenant_metadata() else { return };
        for (key, value) in metadata.labels.iter() {
            if key != PROXY_CLASS && is_known(key) && metadata.annotations.get(key).is_none() {
                let fix = match placement::kind_that_never_reads(self.resource, key) {
                    Some(_) => self.where_it_belongs(key, value, reader),
                    None => "move it to metadata.annotations".into(),
                };
                let field = FieldPath::new("metadata.labels").key(key);
                self.report_with_fix(RuleId::AnnotationIgnored, field, "has no effect as a label", fix);
            }
        }
    }

    /// The fix for an annotation that is not read. The reader's own is for those that an object of its kind can have.
    fn where_it_belongs(&self, key: &str, value: &str, reader: &Reader) -> String {
        if let Some(advice) = placement::advice(self.resource, self.settings, key, value) {
            return advice;
        }
        match placement::kind_that_never_reads(self.resource, key) {
            Some(_) => RuleId::AnnotationIgnored.fix().into(),
            None => reader.fix.into(),
        }
    }

    /// Checks the `tailscale.com/` annotations of a custom resource, whose metadata is kept whole.
    pub(super) fn annotations_in(&mut self, metadata: &ObjectMeta, reader: &Reader) {
        let entries = metadata.annotations.iter().flatten();
        self.annotations(entries.map(|(key, value)| (key.as_str(), value.as_str())), reader);
    }

    /// For a Tailscale Service on this group.
    pub(super) fn service_tags(&mut self, metadata: &Metadata, group: &ProxyGroup) {
        let default = Vec::from_iter(self.settings.default_tags.iter().map(String::as_str));
        let of_group = Vec::from_iter(group.spec.tags.iter().map(String::as_str));
        let of_group = if of_group.is_empty() { &default } else { &of_group };
        let own = metadata.tags().unwrap_or_else(|| default.clone());
        if own.iter().all(|tag| tag.parse::<Tag>().is_ok() && !of_group.contains(tag)) {
            let [own, of_group] = [&own, of_group].map(|tags| quote(&tags.join(",")));
            let problem = format!("the Tailscale Service gets {own}, and its ProxyGroup has {of_group}");
            self.report(RuleId::TailscaleServiceTags, FieldPath::annotation(TAGS), problem);
        }
    }

    /// Whether an administrator has named the tag for this namespace.
    fn is_handed_out(&self, metadata: &Metadata, tag: &String) -> bool {
        self.settings.default_tags.contains(tag)
            || self.lookup.tenant_policies(&metadata.namespace).iter().any(|policy| policy.spec.tags.contains(tag))
    }

    /// `old` is given where the object had a device of its own and keeps it.
    pub(super) fn tags_annotation(&mut self, metadata: &Metadata, old: Option<&Metadata>) {
        if let Some(too_large) = crate::size::of_tags(metadata, self.settings) {
            return self.findings.push(too_large);
        }
        let field = || FieldPath::annotation(TAGS);
        let tags = metadata.tags().unwrap_or_default();
        let faults = tags.iter().filter_map(|tag| Some((tag, tag.parse::<Tag>().err()?)));
        for (tag, why) in faults.take(super::MAX_FINDINGS_PER_RULE.into()) {
            self.report(RuleId::TagsInvalid, field(), format!("{} is not a tag: {why}", quote(tag)));
        }
        for tag in &self.settings.operator_tags {
            if tags.iter().any(|asked| asked.eq_ignore_ascii_case(tag)) && !self.is_handed_out(metadata, tag) {
                self.report(RuleId::TagsOfOperator, field(), format!("{} is the operator's own tag", quote(tag)));
            }
        }
        if metadata.annotations.get(TAGS).is_some_and(|text| text.split(',').any(|item| item != item.trim())) {
            self.report(RuleId::TagsWhitespace, field(), "has spaces around an item");
        }
        if let Some(old) = old {
            self.tags_update(field(), &tags, &old.tags().unwrap_or_default());
        }
    }
}
