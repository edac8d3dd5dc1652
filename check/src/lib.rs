//! The `check` part of tailkeeper.
