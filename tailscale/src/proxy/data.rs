//! The files in a Secret or ConfigMap.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

/// Binary values by key. It has no `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Data(BTreeMap<String, Option<ByteString>>);

impl Data {
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(|value| value.as_ref().map_or(&[][..], |bytes| &bytes.0))
    }

    /// The value without surrounding white space, if it is text and not empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        Some(str::from_utf8(self.get(key)?).ok()?.trim()).filter(|text| !text.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for Data {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), Some(ByteString(value.into())))).collect())
    }
}
