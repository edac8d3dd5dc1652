//! The one way in which stored JSON is read.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tailkeeper_engine::{Meta, Name, Object};

use crate::base::printable;
use crate::cache::ConfigMap;

/// Tenants can write annotations, so only so many unreadable records are logged.
const MAX_LOGGED: usize = 4096;

/// JSON that we keep in an annotation, or in a file of a ConfigMap.
///
/// A record that cannot be read counts as absent, and is logged once.
pub trait Record: DeserializeOwned + Send + Sync + 'static {
    /// The annotation, or the name of the file.
    const KEY: &str;

    /// The record in an object's annotation.
    fn in_annotation(holder: &Meta) -> Option<Self> {
        parse(holder, Self::KEY, holder.annotation(Self::KEY)?)
    }

    /// The record in a ConfigMap's file. It is parsed once for each version of the ConfigMap.
    fn in_file(config_map: &Object) -> Option<Arc<Self>> {
        let body = config_map.body::<ConfigMap>()?;
        let json = body.data.get(Self::KEY)?;
        body.record(|| parse(&config_map.meta, Self::KEY, json))
    }
}

fn parse<T: DeserializeOwned>(holder: &Meta, key: &str, json: &str) -> Option<T> {
    let error = match serde_json::from_str(json) {
        Ok(record) => return Some(record),
        Err(error) => error,
    };
    if is_first_sighting(holder, key) {
        // Only the position: the parser's own text quotes the value.
        tracing::warn!(
            "ignoring {key} of {}, which cannot be read at line {}, column {}; restore it from a backup, or remove it",
            printable(&Name::new(&holder.namespace, &holder.name).to_string()),
            error.line(),
            error.column()
        );
    }
    None
}

/// Every pass reads the record again, and would otherwise repeat the warning.
fn is_first_sighting(holder: &Meta, key: &str) -> bool {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    static LOGGED: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);
    let mut logged = LOGGED.lock();
    logged.len() < MAX_LOGGED && logged.insert(HASHER.hash_one((&holder.uid, key)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Count(u32);

    impl Record for Count {
        const KEY: &str = "count";
    }

    #[test]
    fn an_unreadable_record_counts_as_absent_and_is_logged_once() {
        for (uid, text, expected, is_logged) in
            [("a", Some("7"), Some(Count(7)), false), ("b", None, None, false), ("c", Some("{"), None, true)]
        {
            let annotations = text.map_or(json!({}), |text| json!({ "count": text }));
            let holder: Meta =
                serde_json::from_str(&json!({ "uid": uid, "annotations": annotations }).to_string()).unwrap();
            assert_eq!(Count::in_annotation(&holder), expected);
            assert_eq!(is_first_sighting(&holder, Count::KEY), !is_logged, "{text:?}");
        }
    }
}
