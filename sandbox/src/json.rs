//! Reading Kubernetes objects that are held as plain JSON.

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// The objects in a YAML or JSON text of any number of documents.
pub fn parse_yaml(text: &str) -> anyhow::Result<Vec<Value>> {
    // Manifests are this project's own, and the CRDs exceed the default limits on untrusted input.
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).context("invalid YAML")?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// Accessors that give an empty answer for anything absent.
pub trait ObjectExt {
    /// This value as a string.
    fn text(&self) -> &str;
    /// This value as an array.
    fn items(&self) -> &[Value];
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    /// `namespace/name`, or the bare name of a cluster-scoped object.
    fn key(&self) -> String;
    fn label(&self, key: &str) -> &str;
    fn is_terminating(&self) -> bool;
    /// The status condition of this type, or null.
    fn condition(&self, kind: &str) -> &Value;
    /// The decoded content of one key of a Secret or ConfigMap.
    fn data(&self, key: &str) -> Option<String>;
    /// That content parsed as JSON, or null.
    fn data_json(&self, key: &str) -> Value;
}

impl ObjectExt for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn key(&self) -> String {
        match self.namespace() {
            "" => self.name().to_owned(),
            namespace => format!("{namespace}/{}", self.name()),
        }
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].text()
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn condition(&self, kind: &str) -> &Value {
        self["status"]["conditions"].items().iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
    }

    fn data(&self, key: &str) -> Option<String> {
        let encoded = match self["data"][key].as_str() {
            Some(plain) if self["kind"] == "ConfigMap" => return Some(plain.to_owned()),
            Some(encoded) => encoded,
            None => self["binaryData"][key].as_str()?,
        };
        Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).ok()?).into_owned())
    }

    fn data_json(&self, key: &str) -> Value {
        self.data(key).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }
}

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The current time as Kubernetes writes it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(crate) fn random_text(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

/// Whether `name` is `pattern`, in which one `*` stands for any text.
pub(crate) fn name_matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((head, tail)) => name.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => pattern == name,
    }
}
