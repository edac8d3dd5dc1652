//! The `webhook` part of tailkeeper.
