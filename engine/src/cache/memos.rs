//! Values that passes have worked out from the cache. Each is kept until something that it read changes.

use std::any::Any;
use std::sync::Arc;

use hashbrown::HashMap;

use super::Object;
use super::readers::{Read, Readers};
use super::topic::Topic;

/// Each value is a topic of its own, which passes and other values read in place of all that it has read.
#[derive(Default)]
pub struct Memos {
    /// Each is a `(K, Arc<V>)`. Of two whose topics collide, the later is worked out again and again.
    values: HashMap<Topic, Box<dyn Any + Send + Sync>>,
    readers: Readers<Topic>,
}

impl Memos {
    pub fn get<K: Any + PartialEq, V: Any>(&self, topic: Topic, key: &K) -> Option<Arc<V>> {
        let (stored_key, value) = self.values.get(&topic)?.downcast_ref::<(K, Arc<V>)>()?;
        if stored_key == key { Some(value.clone()) } else { None }
    }

    /// Returns the reads, if the topic is another value's.
    pub fn insert<K, V>(&mut self, topic: Topic, key: K, value: Arc<V>, reads: Vec<Read>) -> Option<Vec<Read>>
    where
        K: Any + Send + Sync,
        V: Any + Send + Sync,
    {
        if self.values.try_insert(topic, Box::new((key, value))).is_err() {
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
                self.values.remove(&memo);
                self.readers.record(&memo, Vec::new());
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
