//! The field managers whose writes count as ours: tailkeeper's and the official operator's.

use tailkeeper_engine::{FieldOwner, MANAGER};

use super::labels;

/// What we or the official operator set, and no plan wants any longer, is removed.
pub const FIELDS: FieldOwner =
    FieldOwner { is_our_manager, keys_set_by_other_plans: &[labels::DNS_NAME, labels::ORIGINAL_MIN_READY_SECONDS] };

pub fn is_our_manager(manager: &str) -> bool {
    manager == MANAGER || is_official(manager)
}

/// Whether the official operator writes under this name as a field manager.
pub fn is_official(manager: &str) -> bool {
    matches!(manager, "operator" | "k8s-operator" | "peerrelay-reconciler")
}
