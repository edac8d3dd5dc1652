//! The fact that a name has just been released. A group drops it from its config only some time later.

use tailkeeper_engine::Fact;

use crate::base::{ServiceName, TailnetName};
use crate::cache::View;

#[derive(PartialEq)]
pub struct Released;

impl Fact for Released {
    type Key = (TailnetName, ServiceName);
}

/// Whether this process has released the name in the last few minutes.
pub fn was_released(view: &View, name: &ServiceName, tailnet: &TailnetName) -> bool {
    view.fact::<Released>(&(tailnet.clone(), name.clone())).is_some()
}
