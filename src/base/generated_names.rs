//! Names of the shape that the official operator has Kubernetes generate: `ts-<parent>-<suffix>`.

use sha2::{Digest, Sha256};

/// Leaves room in a label value for the revision hash that a StatefulSet adds to its name.
const STEM_LENGTH: usize = 43;
pub const SUFFIX_LENGTH: usize = 5;
/// The characters of Kubernetes' generated names.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The start of the generated name of a parent's StatefulSet.
pub fn prefix(parent: &str) -> String {
    format!("ts-{}-", stem(parent))
}

/// As much of a parent's name as its replicas' names are sure to hold.
pub fn stem(parent: &str) -> &str {
    &parent[..parent.floor_char_boundary(STEM_LENGTH)]
}

/// What follows the generated part of a child's name. A name that no StatefulSet has may hold more of its parent's.
pub fn endings<'a>(parent: &str, child: &'a str) -> impl Iterator<Item = &'a str> {
    [prefix(parent), long_prefix(parent)].into_iter().filter_map(|it| child.strip_prefix(&it)?.get(SUFFIX_LENGTH..))
}

/// The start of a generated name that may be 63 characters long.
pub fn long_prefix(parent: &str) -> String {
    let mut prefix = format!("ts-{parent}-");
    prefix.truncate(prefix.floor_char_boundary(63 - SUFFIX_LENGTH));
    prefix
}

/// A name that looks generated, and is the same for the same seed.
pub fn with_suffix(prefix: &str, seed: &str) -> String {
    let digest = Sha256::digest(seed);
    let suffix =
        digest.iter().take(SUFFIX_LENGTH).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]));
    prefix.chars().chain(suffix).collect()
}
