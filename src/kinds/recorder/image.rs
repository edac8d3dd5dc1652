//! The image of a Recorder that names none.
//!
//! The official operator runs the recorder of its own version, which no setting of ours can be known to match.

use crate::cache::{StatefulSet, View};
use crate::workload::{Workload, inherit};

const FALLBACK: &str = "tailscale/tsrecorder:stable";
/// A user's annotation of the StatefulSet that asks for the default image.
pub const FOLLOW_DEFAULT: &str = "tailkeeper.dev/follows-default-image";
/// Marks one whose image the spec named. That image goes with the name, so that a bad one can be taken back.
const NAMED: &str = "tailkeeper.dev/named-image";

/// Gives the workload its image. Returns that if the spec or a setting names it.
pub fn choose(view: &View, workload: &mut Workload) -> Option<String> {
    let live = view.local::<StatefulSet>(&workload.name).filter(|live| live.meta().annotation(NAMED).is_none());
    let in_spec = workload.main()?.image.clone();
    workload.annotations.extend(in_spec.is_some().then(|| (NAMED.into(), "true".into())));
    let named = in_spec.or(view.settings.recorder_image.clone());
    let running = || live.map(|live| inherit::settled_image(&live.object));
    workload.main()?.image = Some(named.clone().or_else(running).unwrap_or_else(|| FALLBACK.into()));
    named
}
