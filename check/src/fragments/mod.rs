//! Tailscale settings that stand in something other than a manifest: a chart's values, a patch, another project's resource.
//!
//! Each becomes a manifest whose parts keep their positions. What the rules need and the fragment does not say is added as
//! a stand-in, which has no position, so that a finding about it can be told apart and dropped.

mod fragment;
mod operator_values;
mod patch;
mod search;
mod section;
mod stand_ins;
mod template;

pub(crate) use fragment::{Extent, Fragment};
pub(crate) use operator_values::findings as findings_in_operator_values;
pub(crate) use search::{Found, Search};
pub(crate) use template::without_actions;
