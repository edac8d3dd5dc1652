//! The Secret with a replica's auth key. Unlike other kinds', its name does not start with the replica's.

use crate::base::{ordinal, replica_name};

pub fn key_secret_name(recorder: &str, ordinal: u32) -> String {
    format!("{recorder}-auth-{ordinal}")
}

/// The replica whose auth key is in the Secret of this name.
pub fn replica_with_key_in(recorder: &str, secret: &str) -> Option<String> {
    let ordinal = ordinal(secret).filter(|ordinal| key_secret_name(recorder, *ordinal) == secret)?;
    Some(replica_name(recorder, ordinal))
}
