//! The bytes of a group's config that are in use, in all and by each namespace.

use std::collections::HashMap;
use std::sync::Arc;

use super::name_config::NameConfig;
use crate::group::capacity::{self, MAX_BYTES};
use crate::tailscale_service::entries::Entries;

#[derive(Default)]
pub struct Usage<'a> {
    total: usize,
    by_namespace: HashMap<&'a str, usize>,
}

impl<'a> Usage<'a> {
    /// Charges each entry to its holder's namespace.
    pub fn of(entries: &Entries, names: &'a [Arc<NameConfig>]) -> Self {
        let mut by_namespace: HashMap<&str, usize> = HashMap::new();
        for config in names {
            let NameConfig { name, holder, .. } = &**config;
            *by_namespace.entry(&holder.meta.namespace).or_default() += entries.get(name).size(name);
        }
        Self { total: entries.size(), by_namespace }
    }

    pub fn add(&mut self, namespace: &'a str, bytes: usize) {
        *self.by_namespace.entry(namespace).or_default() += bytes;
        self.add_to_total(bytes);
    }

    pub fn add_to_total(&mut self, bytes: usize) {
        self.total += bytes;
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn of_namespace(&self, namespace: &str) -> usize {
        self.by_namespace.get(namespace).copied().unwrap_or_default()
    }

    /// The bytes that are neither used nor `reserved`.
    pub fn free(&self, reserved: usize) -> usize {
        MAX_BYTES.saturating_sub(self.total + reserved)
    }

    /// How much the namespace may add, if `reserved` bytes are kept for others.
    pub fn share_left(&self, namespace: &str, reserved: usize) -> usize {
        capacity::fair_growth(self.of_namespace(namespace), self.free(reserved))
    }
}
