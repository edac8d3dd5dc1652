//! The `certs` part of tailkeeper.
