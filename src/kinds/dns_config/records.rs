//! Keeps the nameserver's records in line with the proxies. One write serves a whole burst of changes.
//!
//! An entry is ours if a proxy's Service is marked with its name; all others were added by hand, and stay. A Service is
//! marked before its entry is written and unmarked after it is removed, so a crash never leaves an entry unaccounted for.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::{DnsConfig, Service};
use tailkeeper_engine::{Cached, Object};

use super::DnsIndex;
use super::active::active_config;
use super::file::{DnsName, ParsedFile, Records};
use super::nameserver::RECORDS;
use super::source::Source;
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::warning;
use crate::cache::{Body, ConfigMap, ObjectExt, View};

const FILE: &str = "records.json";
const BACKUP: &str = "records.json.malformed";
/// A ConfigMap holds 1 MiB in all.
const BACKUP_LIMIT: usize = 256 * 1024;

pub const TASK: Task = Task {
    title: "the DNS records",
    category: "DnsRecords",
    instances: Instances::One,
    skips_suspended: true,
    plan: |view, _| Some(view.batched(|| plan(view))),
};

fn plan(view: &View) -> Plan {
    let sources = sources_by_priority(view);
    let FileUpdate { mut steps, stored_names } = match view.local::<ConfigMap>(RECORDS) {
        Some(config_map) if config_map.object.parent(DnsConfig::KIND).is_some() => {
            update_file(view, &config_map, &sources)
        }
        _ => FileUpdate::default(),
    };

    // The marks of a name that is in the file change only after the file has. The others need not wait.
    let mut independent = Plan::default();
    for source in &sources {
        let Some(step) = source.update_marks() else { continue };
        if source.marked_name().is_some_and(|name| stored_names.contains(&name)) {
            steps.push(step);
        } else {
            independent.add([step]);
        }
    }

    let mut plan = Plan::of(steps);
    plan.absorb(independent);
    plan
}

/// The proxies' Services: first those that answer cluster traffic, and among those the oldest first.
fn sources_by_priority(view: &View) -> Vec<Source> {
    let has_nameserver = active_config(view).is_some();
    let services = view.members_of_kind::<Service>(&DnsIndex::RecordSources);
    let mut sources: Vec<Source> = if has_nameserver {
        services.map(|service| Source::of(view, service)).collect()
    } else {
        services.map(Source::without_record).collect()
    };

    sources.sort_by(|a, b| {
        let by_age = a.service.meta().seniority().cmp(&b.service.meta().seniority());
        a.ignores_cluster_traffic.cmp(&b.ignores_cluster_traffic).then(by_age)
    });
    sources
}

#[derive(Default)]
struct FileUpdate {
    /// What brings the file up to date.
    steps: Vec<Step>,
    /// The names that the file lists until the steps have run.
    stored_names: HashSet<DnsName>,
}

fn update_file(view: &View, config_map: &Cached<ConfigMap>, sources: &[Source]) -> FileUpdate {
    let text = config_map.data.get(FILE).map_or("", String::as_str);
    let stored = ParsedFile::of(text);
    let wanted = wanted_records(view, &stored.records, sources);

    let steps = if !stored.is_valid {
        repair(&config_map.object, text, &wanted)
    } else if wanted != stored.records {
        vec![Step::edit(&config_map.object, json!({ "data": { FILE: wanted.text() } }))]
    } else {
        Vec::new()
    };
    FileUpdate { steps, stored_names: stored.records.names() }
}

/// The stored records that were added by hand, and one for each name that a marked Service has an address for.
fn wanted_records(view: &View, stored: &Records, sources: &[Source]) -> Records {
    let ours: HashSet<DnsName> = sources.iter().filter_map(Source::marked_name).collect();
    let mut records = stored.clone();
    records.remove(&ours);

    let mut listed = HashSet::new();
    for source in sources {
        let Some(name) = &source.name else { continue };
        let addresses = source.addresses(view);
        let is_marked = source.marked_name() == Some(DnsName::new(name));
        if !is_marked || addresses.is_empty() {
            continue;
        }

        // Proxies for one name may forward different ports, so only the first that has an address is listed.
        let is_first = listed.insert(DnsName::new(name));
        if is_first {
            records.insert(name, &addresses);
        }
    }
    records
}

/// Replaces a malformed file, keeps a copy of its text, and says so in an Event.
fn repair(config_map: &Arc<Object>, malformed: &str, records: &Records) -> Vec<Step> {
    let backup = &malformed[..malformed.floor_char_boundary(BACKUP_LIMIT)];
    let message = format_args!(
        "{FILE} was malformed, which stops the nameserver, so it was rebuilt; its old text is in {BACKUP}, from which \
         you can add your own entries again"
    );
    vec![
        Step::edit(config_map, json!({ "data": { FILE: records.text(), BACKUP: backup } })),
        Step::Warn(config_map.clone(), warning("RecordsRebuilt", message)),
    ]
}
