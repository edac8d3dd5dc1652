//! The `tailscale.com/` annotations of an Ingress, Service or ProxyGroup.

use tailkeeper_api::{
    Metadata, Tag,
    annotations::{ALL, EXPOSE, PREFIX, Switch, TAGS},
};

use super::Review;
use crate::{
    FieldPath,
    RuleId::*,
    finding::{nearest, quote},
};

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
        for (key, value) in entries.into_iter().take(super::MAX_FINDINGS_PER_RULE.into()) {
            if !ALL.contains(&key) {
                let known = nearest(&key[PREFIX.len()..], ALL.map(|known| &known[PREFIX.len()..])).unwrap_or_default();
                let fix = format!("correct it (the nearest is {PREFIX}{known}), or remove it");
                self.report_with_fix(AnnotationUnknown, FieldPath::annotation(key), "is not a known annotation", fix);
                continue;
            }
            if let Some(Switch { on, off, .. }) = Switch::ALL.into_iter().find(|switch| switch.key == key)
                && ![on, off].contains(&value)
            {
                let (problem, fix) = (format!("{} counts as off", quote(value)), format!("use {on:?} or {off:?}"));
                self.report_with_fix(AnnotationValue, FieldPath::annotation(key), problem, fix);
            }
            if !is_parked && !reader.reads.contains(&key) {
                let problem = format!("has no effect on {}", reader.description);
                self.report_with_fix(AnnotationIgnored, FieldPath::annotation(key), problem, reader.fix);
            }
        }
    }

    /// `old` is given where the object had a device of its own and keeps it.
    pub(super) fn tags_annotation(&mut self, metadata: &Metadata, old: Option<&Metadata>) {
        let field = || FieldPath::annotation(TAGS);
        let tags = metadata.tags().unwrap_or_default();
        let faults = tags.iter().filter_map(|tag| Some((tag, tag.parse::<Tag>().err()?)));
        for (tag, why) in faults.take(super::MAX_FINDINGS_PER_RULE.into()) {
            self.report(TagsInvalid, field(), format!("{} is not a tag: {why}", quote(tag)));
        }
        if metadata.annotations.get(TAGS).is_some_and(|text| text.split(',').any(|item| item != item.trim())) {
            self.report(TagsWhitespace, field(), "has spaces around an item");
        }
        if let Some(old) = old {
            self.tags_update(field(), &tags, &old.tags().unwrap_or_default());
        }
    }
}
