//! Keeps an ingress group's config within its ConfigMap. A change that closes something always goes through.

use std::sync::Arc;

use tailkeeper_engine::Object;
use tailkeeper_tailscale::proxy::serve::{Added, Changed};

use super::name_config::NameConfig;
use super::usage::Usage;
use crate::group::capacity::{self, CLOSING_ALLOWANCE, MAX_BYTES, Refused, RouteRoom};
use crate::tailscale_service::entries::{Entries, Entry};

/// Takes back the growth in `entries` that has no room, and returns the names that it was taken from.
///
/// Every entry that has grown since `stored` is first cut to its minimum. Then each gets as much back as fits, the
/// oldest holder's first. A namespace's share is no fixed amount: it may hold a multiple of the space that stays free.
///
/// The sites of Gateways have only their ports here. `routes` is what their handlers hold.
pub fn fit(entries: &mut Entries, stored: &Entries, names: &[Arc<NameConfig>], routes: &RouteRoom) -> Refused {
    let mut refused = Refused::default();
    if entries == stored || fits_in_one_share(entries, routes) {
        return refused;
    }

    let mut growing = cut_to_minimum(entries, stored, names);
    growing.sort_by_key(|entry| entry.holder.meta.seniority());
    let mut usage = Usage::of(entries, names);
    for (namespace, bytes) in routes.totals() {
        usage.add(namespace, bytes);
    }

    for Growing { name, holder, stored, wanted } in growing {
        let namespace = &holder.meta.namespace;
        let minimum_size = entries.get(&name).size(&name);
        let room =
            Room { entry_size: minimum_size, namespace_size: usage.of_namespace(namespace), total_size: usage.total() };

        let wanted = Measured::new(&name, wanted);
        let granted = if room.fits(wanted.size, 0) {
            Some(wanted)
        } else {
            refused.add(&name);
            best_fallback(&name, &stored, &wanted.entry, &room)
        };
        if let Some(granted) = granted {
            usage.add(namespace, granted.size.saturating_sub(minimum_size));
            entries.set(&name, granted.entry);
        }
    }
    refused
}

/// Whether the config is so small that even a single namespace could have all of it.
fn fits_in_one_share(entries: &Entries, routes: &RouteRoom) -> bool {
    let size = entries.size() + routes.totals().map(|(_, bytes)| bytes).sum::<usize>();
    capacity::is_fair(size, size, MAX_BYTES)
}

/// A name whose wanted entry is larger than its stored one.
struct Growing<'a> {
    name: String,
    holder: &'a Object,
    stored: Entry,
    wanted: Entry,
}

/// Replaces each entry that grows by the stored one, less what its holder closes. Returns the entries that it replaced.
fn cut_to_minimum<'a>(entries: &mut Entries, stored: &Entries, names: &'a [Arc<NameConfig>]) -> Vec<Growing<'a>> {
    let mut growing = Vec::new();
    for config in names.iter().filter(|config| config.entry.is_some()) {
        let (name, holder) = (config.name.clone(), &config.holder);
        let wanted = entries.get(&name);
        let stored = stored.get(&name);
        if wanted.size(&name) <= stored.size(&name) {
            continue;
        }
        // Requests for a new `/admin` that has no room must not fall through to `/`, so the stored `/` answers 500.
        entries.set(&name, stored.closed_to(&wanted, Changed::Fails, Added::FailsParentPath));
        growing.push(Growing { name, holder, stored, wanted });
    }
    growing
}

/// The most that a name can have if its wanted entry does not fit. `None` leaves it at its minimum.
///
/// The size of its stored entry stays its own, however little is free.
fn best_fallback(name: &str, stored: &Entry, wanted: &Entry, room: &Room) -> Option<Measured> {
    let stored_size = stored.size(name);

    let with_changed_paths = Measured::new(name, stored.closed_to(wanted, Changed::Follows, Added::Fails));
    if with_changed_paths.size <= stored_size {
        return Some(with_changed_paths);
    }

    let with_failing_paths = Measured::new(name, stored.closed_to(wanted, Changed::Fails, Added::Fails));
    if with_failing_paths.size <= stored_size || room.fits(with_failing_paths.size, CLOSING_ALLOWANCE) {
        return Some(with_failing_paths);
    }
    None
}

/// An entry and its size. To measure an entry is to serialize it, so each is measured once.
struct Measured {
    size: usize,
    entry: Entry,
}

impl Measured {
    fn new(name: &str, entry: Entry) -> Self {
        Self { size: entry.size(name), entry }
    }
}

/// What decides how far one entry may grow: its size now, that of its namespace's entries, and that of the config.
struct Room {
    entry_size: usize,
    namespace_size: usize,
    total_size: usize,
}

impl Room {
    /// Whether the entry may grow to `size`, if its namespace may go `allowance` bytes over its share.
    fn fits(&self, size: usize, allowance: usize) -> bool {
        let growth = size.saturating_sub(self.entry_size);
        let namespace_size = (self.namespace_size + growth).saturating_sub(allowance);
        capacity::is_fair(namespace_size, self.total_size + growth, MAX_BYTES)
    }
}
