//! The `sandbox` part of tailkeeper.
