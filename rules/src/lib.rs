//! The `rules` part of tailkeeper.
