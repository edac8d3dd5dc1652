//! Where an installation says things about itself, for commands to read.

/// A ConfigMap in the proxies' namespace.
pub const STORE: &str = "tailkeeper-owner";
/// Its key for the operator's own namespace, if that is another.
pub const OWN_NAMESPACE: &str = "ownNamespace";
