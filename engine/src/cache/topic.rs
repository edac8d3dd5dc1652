//! The things that a pass can read, and be woken by.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use dyn_eq::DynEq;
use dyn_hash::DynHash;

use crate::kind::{Kind, Name};

/// A value that passes read like an object, and are woken by like an object.
pub trait Fact: PartialEq + Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync;
}

/// A way to find objects other than by name. The cache gives no meaning to a key.
pub trait IndexKey: Any + DynEq + DynHash + Send + Sync {}

dyn_eq::eq_trait_object!(IndexKey);
dyn_hash::hash_trait_object!(IndexKey);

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

    /// Which objects of a kind exist.
    pub fn existence(kind: Kind) -> Self {
        Self(hash_of(("exists", kind)))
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

    pub fn memo<V: Any>(key: &impl Hash) -> Self {
        Self(hash_of(("memo", TypeId::of::<V>(), key)))
    }

    /// The upper half of the hash, which sorts as the whole does and is enough to find the topic's likely readers.
    pub fn short_hash(self) -> u32 {
        (self.0 >> 32) as u32
    }
}
