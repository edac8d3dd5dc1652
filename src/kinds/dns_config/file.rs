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

type Table = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Records {
    ip4: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    ip6: Table,
}

impl Records {
    /// The entries that can be read, and whether the nameserver accepts the text. It exits on one that it does not.
    pub fn read(text: &str) -> (Self, bool) {
        let file: Value = serde_json::from_str(text).unwrap_or_default();
        let mut is_sound = text.is_empty() || file["version"] == VERSION;
        let [ip4, ip6] = ["ip4", "ip6"].map(|family| {
            is_sound &= file[family].is_null() || file[family].is_object();
            let entries = file[family].as_object().into_iter().flatten();
            let readable = entries.filter_map(|(name, addresses)| {
                let addresses = Option::<Vec<String>>::deserialize(addresses).inspect_err(|_| is_sound = false);
                Some((name.clone(), addresses.ok()?.unwrap_or_default()))
            });
            readable.collect()
        });
        (Self { ip4, ip6 }, is_sound)
    }

    pub fn names(&self) -> HashSet<DnsName> {
        self.ip4.keys().chain(self.ip6.keys()).map(|name| DnsName::new(name)).collect()
    }

    pub fn remove(&mut self, names: &HashSet<DnsName>) {
        for table in [&mut self.ip4, &mut self.ip6] {
            table.retain(|name, _| !names.contains(&DnsName::new(name)));
        }
    }

    /// The nameserver compares case, and clients ask in lower case.
    pub fn insert(&mut self, name: &str, addresses: &[IpAddr]) {
        for (table, is_ipv4) in [(&mut self.ip4, true), (&mut self.ip6, false)] {
            let family = addresses.iter().filter(|address| address.is_ipv4() == is_ipv4);
            let sorted: BTreeSet<String> = family.map(ToString::to_string).collect();
            if !sorted.is_empty() {
                table.insert(name.to_ascii_lowercase(), sorted.into_iter().collect());
            }
        }
    }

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
        assert_eq!(Records::read(&records.text()), (records.clone(), true));
        records.remove(&[DnsName::new("Db.ts.net.")].into());
        assert_eq!(records, Records::default());
    }

    #[test]
    fn what_would_stop_the_nameserver_is_noticed_and_the_rest_is_kept() {
        for (text, names, is_sound) in [
            ("", 0, true),
            (r#"{"version":"v1alpha1","ip4":null,"ip6":{"a":null}}"#, 1, true),
            (" ", 0, false),
            ("[]", 0, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"],}}"#, 0, false),
            (r#"{"version":"v2","ip4":{"a":["10.0.0.1"]}}"#, 1, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"],"b":"10.0.0.2"}}"#, 1, false),
            (r#"{"version":"v1alpha1","ip4":{"a":["10.0.0.1"]},"ip6":[]}"#, 1, false),
        ] {
            let (records, verdict) = Records::read(text);
            assert_eq!((records.names().len(), verdict), (names, is_sound), "{text}");
        }
    }
}
