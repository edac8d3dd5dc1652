//! The `api` part of tailkeeper.
