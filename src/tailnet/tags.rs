//! Tags that were not as in the spec when we took over are reported and kept, as they decide who can connect.

use std::collections::BTreeSet;
use std::fmt::Display;

use tailkeeper_engine::WarningEvent;

use crate::base::warning;

/// Whether two lists have the same tags, ignoring order and duplicates.
pub fn same(these: &[String], those: &[String]) -> bool {
    BTreeSet::from_iter(these) == BTreeSet::from_iter(those)
}

/// The Event for a device or Tailscale Service, the `bearer`, that keeps other tags than the spec asks for.
pub fn differ_warning(bearer: impl Display, actual: &[String], wanted: &[String]) -> WarningEvent {
    let actual = actual.join(", ");
    let wanted = wanted.join(", ");
    let message = format_args!(
        "{bearer} has the tags [{actual}], not [{wanted}], and keeps them because they decide who can reach it; set them \
         in the admin console, or change this object's tags, which applies the new ones"
    );
    warning("TagsDiffer", message)
}
