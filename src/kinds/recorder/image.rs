//! The image of a Recorder that names none.
//!
//! The official operator runs the recorder of its own version, which no setting of ours can be known to match.

use crate::cache::{StatefulSet, View};
use crate::workload::{Workload, inherit};
use tailkeeper_api::images::DEFAULT_RECORDER_IMAGE;

/// A user's annotation of the StatefulSet that asks for a refresh, and is then removed. Despite its name, it has no
/// say in which image [`choose`] picks.
pub const FOLLOW_DEFAULT: &str = "tailkeeper.dev/follows-default-image";
/// Marks one whose image the spec named. Removing it from the spec returns to the default, so that a bad one can be
/// taken back.
const NAMED: &str = "tailkeeper.dev/named-image";

/// Gives the workload its image. Returns that if the spec or a setting names it.
pub fn choose(view: &View, workload: &mut Workload) -> Option<String> {
    let live = view.local::<StatefulSet>(&workload.name);
    let in_spec = workload.main()?.image.clone();
    if in_spec.is_some() {
        workload.annotations.insert(NAMED.into(), "true".into());
    }

    let named = in_spec.or(view.settings.recorder_image.clone());
    let image = match (&named, live) {
        (Some(named), _) => named.clone(),
        (None, Some(live)) if live.meta().annotation(NAMED).is_none() => inherit::settled_image(&live.object),
        (None, _) => DEFAULT_RECORDER_IMAGE.into(),
    };
    workload.main()?.image = Some(image);
    named
}
