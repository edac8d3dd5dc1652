//! Values that passes have worked out from the cache. Each is kept until something that it read changes.

use std::any::Any;
use std::sync::Arc;

use hashbrown::HashMap;
use jiff::Timestamp;

use super::Object;
use super::readers::{Read, Readers};
use super::topic::Topic;
use crate::clock;

/// A value, and when the clock alone may make it wrong.
pub struct Memo<V> {
    pub value: Arc<V>,
    pub expiry: Option<Timestamp>,
}

/// Each value is a topic of its own, which passes and other values read in place of all that it has read.
#[derive(Default)]
pub struct Memos {
    /// Each is a `(K, Memo<V>)`. Of two whose topics collide, the later is worked out again and again.
    values: HashMap<Topic, Box<dyn Any + Send + Sync>>,
    readers: Readers<Topic>,
}

impl Memos {
    pub fn get<K: Any + PartialEq, V: Any>(&mut self, topic: Topic, key: &K) -> Option<Memo<V>> {
        let (stored_key, memo) = self.values.get(&topic)?.downcast_ref::<(K, Memo<V>)>()?;
        if stored_key != key {
            return None;
        }
        if memo.expiry.is_some_and(|expiry| expiry <= clock::now()) {
            self.remove(topic);
            return None;
        }
        Some(Memo { value: memo.value.clone(), expiry: memo.expiry })
    }

    fn remove(&mut self, topic: Topic) {
        self.values.remove(&topic);
        self.readers.record(&topic, Vec::new());
    }

    /// Returns the reads, if the topic is another value's.
    pub fn insert<K, V>(&mut self, topic: Topic, key: K, memo: Memo<V>, reads: Vec<Read>) -> Option<Vec<Read>>
    where
        K: Any + Send + Sync,
        V: Any + Send + Sync,
    {
        if self.values.try_insert(topic, Box::new((key, memo))).is_err() {
            return Some(reads);
        }
        self.readers.record(&topic, reads);
        None
    }

    /// Drops the values that have read one of the `changed` topics, even through another, and adds theirs to the list.
    pub fn outdate(&mut self, changed: &mut Vec<Topic>, new: Option<&Object>) {
        let mut next = 0;
        while let Some(topic) = changed.get(next) {
            let outdated: Vec<Topic> = self.readers.woken_by(*topic, new).map(|(memo, _)| *memo).collect();
            for memo in outdated {
                self.remove(memo);
                changed.push(memo);
            }
            next += 1;
        }
    }

    /// Drops all values, and returns their topics.
    pub fn clear(&mut self) -> Vec<Topic> {
        std::mem::take(self).values.into_keys().collect()
    }
}
