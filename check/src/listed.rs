//! The objects of a list from the API server. They stay text, as a tree of values costs several times their decoding.

use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) struct Listed<'a> {
    pub namespace: String,
    pub name: String,
    pub json: &'a str,
}

#[derive(Deserialize)]
pub(crate) struct Page {
    metadata: PageMeta,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
struct PageMeta {
    r#continue: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    metadata: Names,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    namespace: String,
    name: String,
}

impl Page {
    /// What asks for the next page, unless this is the last.
    pub fn continue_token(&self) -> Option<String> {
        self.metadata.r#continue.clone().filter(|token| !token.is_empty())
    }

    pub fn objects(&self) -> impl Iterator<Item = Listed<'_>> {
        self.items.iter().flatten().map(|item| {
            let Named { metadata } = serde_json::from_str(item.get()).unwrap_or_default();
            Listed { namespace: metadata.namespace, name: metadata.name, json: item.get() }
        })
    }
}

impl Listed<'_> {
    /// As a manifest with nothing but its kind and metadata.
    pub fn metadata_only(&self, kind: &str) -> serde_json::Value {
        let whole: serde_json::Value = serde_json::from_str(self.json).unwrap_or_default();
        serde_json::json!({"kind": kind, "metadata": whole["metadata"]})
    }
}
