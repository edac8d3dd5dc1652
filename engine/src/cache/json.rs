//! An object's JSON, compressed. It is most of the cache otherwise, and is read only when something has changed.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use parking_lot::Mutex;

use super::Topic;

/// Longer texts are mostly their own data, so another would not help to compress them.
const LONGEST_SAMPLE: usize = 16 << 10;
/// Texts of one shape are about as long.
const LENGTH_STEP: usize = 512;

pub(super) struct Json {
    sample: Arc<str>,
    difference: Box<[u8]>,
}

impl Json {
    pub fn bytes(&self) -> Option<Vec<u8>> {
        decompress_size_prepended_with_dict(&self.difference, self.sample.as_bytes()).ok()
    }
}

/// Objects of one shape differ in little but their names, so each is kept as its difference from the first.
#[derive(Default)]
pub struct Samples(Mutex<HashMap<Topic, Weak<str>>>);

impl Samples {
    pub(super) fn compress(&self, shape: impl Hash, json: &str) -> Json {
        let sample = match json.len() {
            ..=LONGEST_SAMPLE => self.sample(Topic::of((shape, json.len() / LENGTH_STEP)), json),
            _ => Arc::default(),
        };
        Json { difference: compress_prepend_size_with_dict(json.as_bytes(), sample.as_bytes())[..].into(), sample }
    }

    fn sample(&self, shape: Topic, json: &str) -> Arc<str> {
        let mut samples = self.0.lock();
        samples.get(&shape).and_then(Weak::upgrade).unwrap_or_else(|| {
            let sample = Arc::from(json);
            samples.retain(|_, sample| sample.strong_count() > 0);
            samples.insert(shape, Arc::downgrade(&sample));
            sample
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_whole_and_one_like_the_last_takes_little_room() {
        let (samples, mut random) = (Samples::default(), fastrand::Rng::with_seed(1));
        let mut text = |length| String::from_iter((0..length).map(|_| random.alphanumeric()));
        let texts = [0, 1, 3, 11, 12, 13, 600, 600, 601, LONGEST_SAMPLE, LONGEST_SAMPLE + 1, 100_000].map(&mut text);
        for (text, kept) in texts.iter().zip(texts.each_ref().map(|text| samples.compress((), text))) {
            assert_eq!(kept.bytes().unwrap(), text.as_bytes());
        }
        let common = text(2000);
        let [_first, second] = ["a", "b"].map(|name| samples.compress((), &format!("{name}{common}")));
        assert!(second.difference.len() < 50, "{}", second.difference.len());
        assert_eq!(samples.0.lock().len(), 1, "a sample goes with the last text that needs it");
    }
}
