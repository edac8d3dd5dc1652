//! An object's JSON, compressed. It is most of the cache otherwise, and is read only when something has changed.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::topic::hash_of;
use crate::kind::Kind;

/// Longer texts are mostly their own data, so another would not help to compress them.
const LONGEST_SAMPLE: usize = 16 << 10;
/// Texts of one shape are about as long.
const LENGTH_STEP: usize = 512;

pub(super) struct CompressedJson {
    dictionary: Arc<str>,
    compressed: Box<[u8]>,
}

impl CompressedJson {
    pub fn decompress(&self) -> Option<Vec<u8>> {
        decompress_size_prepended_with_dict(&self.compressed, self.dictionary.as_bytes()).ok()
    }
}

/// Compression dictionaries. Objects of one shape differ in little but their names, so the first is the sample for all.
#[derive(Default)]
pub struct Samples {
    by_shape: Mutex<HashMap<u64, Weak<str>>>,
}

impl Samples {
    /// `shape` is anything that tends to be equal for similar objects of the kind.
    pub(super) fn compress(&self, kind: Kind, shape: impl Hash, json: &str) -> CompressedJson {
        let dictionary = if json.len() <= LONGEST_SAMPLE { self.dictionary(kind, shape, json) } else { Arc::default() };
        let compressed = compress_prepend_size_with_dict(json.as_bytes(), dictionary.as_bytes());
        // A copy, as the compressor's buffer is far larger than its content.
        CompressedJson { dictionary, compressed: Box::from(compressed.as_slice()) }
    }

    fn dictionary(&self, kind: Kind, shape: impl Hash, json: &str) -> Arc<str> {
        let key = hash_of((kind, shape, json.len() / LENGTH_STEP));
        let mut samples = self.by_shape.lock();
        if let Some(sample) = samples.get(&key).and_then(Weak::upgrade) {
            return sample;
        }

        // A sample outlives the object that it came from. The name is compared, so as to cover a kind's aliases too.
        let sample: Arc<str> =
            if kind.name == Kind::SECRET.name { secret_sample(json).unwrap_or_default().into() } else { json.into() };
        samples.retain(|_, sample| sample.strong_count() > 0);
        samples.insert(key, Arc::downgrade(&sample));
        sample
    }
}

/// The parts of a Secret that others repeat and that cannot hold its data. Annotations can: `kubectl apply` copies it.
fn secret_sample(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Secret<'a> {
        #[serde(borrow)]
        metadata: HashMap<&'a str, &'a RawValue>,
    }
    const HARMLESS: [&str; 7] =
        ["name", "namespace", "creationTimestamp", "labels", "ownerReferences", "finalizers", "managedFields"];

    let secret: Secret = serde_json::from_str(json).ok()?;
    let mut sample = String::new();
    for field in HARMLESS {
        if let Some(value) = secret.metadata.get(field) {
            sample.push_str(&format!(r#""{field}":{value},"#));
        }
    }
    Some(sample)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kind::ApiResource;

    fn random_text(length: usize) -> String {
        let mut random = fastrand::Rng::with_seed(length as u64);
        (0..length).map(|_| random.alphanumeric()).collect()
    }

    #[test]
    fn any_text_comes_back_whole_and_one_like_the_last_takes_little_room() {
        let samples = Samples::default();
        let compress = |text: &str| samples.compress(Kind::POD, (), text);
        let texts = [0, 1, 3, 11, 12, 13, 600, 600, 601, LONGEST_SAMPLE, LONGEST_SAMPLE + 1, 100_000].map(random_text);
        for (text, kept) in texts.iter().zip(texts.each_ref().map(|text| compress(text))) {
            assert_eq!(kept.decompress().unwrap(), text.as_bytes());
        }

        let common = random_text(2000);
        let [_first, second] = ["a", "b"].map(|name| compress(&format!("{name}{common}")));
        assert!(second.compressed.len() < 50, "{}", second.compressed.len());
        assert_eq!(samples.by_shape.lock().len(), 1, "a sample goes with the last text that needs it");
    }

    #[test]
    fn a_secrets_data_is_not_in_the_dictionary_that_outlives_it() {
        const ALIASED: Kind = Kind(&ApiResource { alias: Some("OtherSecret"), ..*Kind::SECRET.0 });
        let secret = |key: &str| {
            let metadata = json!({ "annotations": { "copy": key }, "managedFields": [random_text(1200)] });
            json!({ "metadata": metadata, "data": { "key": key } }).to_string()
        };
        for kind in [Kind::SECRET, ALIASED] {
            let samples = Samples::default();
            let deleted = samples.compress(kind, (), &secret("deleted-key"));
            let kept = samples.compress(kind, (), &secret("another-key"));
            assert!(Arc::ptr_eq(&deleted.dictionary, &kept.dictionary));
            assert!(!kept.dictionary.contains("deleted-key"));
            assert!(kept.compressed.len() < 150, "metadata still compresses: {}", kept.compressed.len());
            assert_eq!(kept.decompress().unwrap(), secret("another-key").as_bytes());
        }
    }
}
