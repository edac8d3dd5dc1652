//! The file that the nameserver reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: &str = "v1alpha1";

/// A name as DNS compares it: in any case, with or without the final dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DnsName(String);

impl DnsName {
    pub fn new(name: &str) -> Self {
        Self(name.trim_end_matches('.').to_ascii_lowercase())
    }
}

/// The addresses of one IP family, by name.
type Table = BTreeMap<String, Vec<String>>;

/// The A and AAAA records that the nameserver serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Records {
    ip4: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    ip6: Table,
}

/// What was found in a records file.
#[derive(Debug, PartialEq)]
pub struct ParsedFile {
    /// The entries that can be read.
    pub records: Records,
    /// Whether the nameserver accepts the file. It exits on one that it does not.
    pub is_valid: bool,
}

impl ParsedFile {
    pub fn of(text: &str) -> Self {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let mut is_valid = text.is_empty() || json["version"] == VERSION;

        let mut records = Records::default();
        for (field, table) in [("ip4", &mut records.ip4), ("ip6", &mut records.ip6)] {
            let is_fully_read = match &json[field] {
                Value::Null => true,
                Value::Object(entries) => {
                    *table = readable_entries(entries);
                    table.len() == entries.len()
                }
                _ => false,
            };
            is_valid = is_valid && is_fully_read;
        }
        Self { records, is_valid }
    }
}

/// The entries that are a list of strings, or `null`, which counts as an empty list.
fn readable_entries(entries: &serde_json::Map<String, Value>) -> Table {
    let mut table = Table::new();
    for (name, addresses) in entries {
        if let Ok(addresses) = Option::<Vec<String>>::deserialize(addresses) {
            table.insert(name.clone(), addresses.unwrap_or_default());
        }
    }
    table
}

impl Records {
    pub fn names(&self) -> HashSet<DnsName> {
        self.ip4.keys().chain(self.ip6.keys()).map(|name| DnsName::new(name)).collect()
    }

    pub fn remove(&mut self, names: &HashSet<DnsName>) {
        for table in [&mut self.ip4, &mut self.ip6] {
            table.retain(|name, _| !names.contains(&DnsName::new(name)));
        }
    }

    /// Sets the name's record in each family that it has an address in.
    pub fn insert(&mut self, name: &str, addresses: &[IpAddr]) {
        let (ipv4, ipv6): (Vec<IpAddr>, Vec<IpAddr>) = addresses.iter().partition(|address| address.is_ipv4());
        for (table, addresses) in [(&mut self.ip4, ipv4), (&mut self.ip6, ipv6)] {
            if addresses.is_empty() {
                continue;
            }
            let sorted: BTreeSet<String> = addresses.iter().map(ToString::to_string).collect();
            // The nameserver compares case, and clients ask in lower case.
            table.insert(name.to_ascii_lowercase(), sorted.into_iter().collect());
        }
    }

    /// The file's JSON.
    pub fn text(&self) -> String {
        #[derive(Serialize)]
        struct File<'a> {
            version: &'a str,
            #[serde(flatten)]
            records: &'a Records,
        }
        serde_json::to_string(&File { version: VERSION, records: self }).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_compact_sorted_and_split_by_family() {
        let mut records = Records::default();
        assert_eq!(records.text(), r#"{"version":"v1alpha1","ip4":{}}"#);
        records.insert("DB.ts.net", &["10.0.0.9", "fd00::7", "10.0.0.10", "10.0.0.9"].map(|ip| ip.parse().unwrap()));
        assert_eq!(
            records.text(),
            r#"{"version":"v1alpha1","ip4":{"db.ts.net":["10.0.0.10","10.0.0.9"]},"ip6":{"db.ts.net":["fd00::7"]}}"#
        );
        assert_eq!(ParsedFile::of(&records.text()), ParsedFile { records: records.clone(), is_valid: true });
        records.remove(&[DnsName::new("Db.ts.net.")].into());
        assert_eq!(records, Records::default());
    }

    #[test]
    fn what_would_stop_the_nameserver_is_noticed_and_the_rest_is_kept() {
        for (text, names, is_valid) in [
            ("", 0, true),
            (r#"{"version":"v1alpha1","ip4":null,"ip6":{"a":null}}"#, 1, true),
            (" ", 0, false),
            ("[]", 0, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"],}}"#, 0, false),
            (r#"{"version":"v2","ip4":{"a":["10.0.0.1"]}}"#, 1, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"],"b":"10.0.0.2"}}"#, 1, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"]},"ip6":[]}"#, 1, false),
        ] {
            let parsed = ParsedFile::of(text);
            assert_eq!((parsed.records.names().len(), parsed.is_valid), (names, is_valid), "{text}");
        }
    }
}
