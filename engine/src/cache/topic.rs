//! The things that a pass can read, and be woken by.

use std::any::TypeId;
use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use super::{Fact, IndexKey};
use crate::kind::{Kind, Name};

/// A hash of any value, which is the same for the life of the process.
pub fn hash_of(value: impl Hash) -> u64 {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(value)
}

/// Something that can be read and can change. It is a hash: a collision costs only a needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(pub u64);

impl Topic {
    pub fn object(kind: Kind, name: &Name) -> Self {
        Self(hash_of((kind, name)))
    }

    /// All objects of a kind.
    pub fn kind(kind: Kind) -> Self {
        Self(hash_of(kind))
    }

    /// Whether a kind is listed or missing.
    pub fn listing(kind: Kind) -> Self {
        Self(hash_of(("listed", kind)))
    }

    /// The members of an index.
    pub fn index(index: &dyn IndexKey) -> Self {
        Self(hash_of(index))
    }

    pub fn fact<F: Fact>(key: &F::Key) -> Self {
        Self(hash_of((TypeId::of::<F>(), key)))
    }

    /// Half of the hash, which is enough to find the topic's likely readers.
    pub fn short_hash(self) -> u32 {
        self.0 as u32
    }
}
