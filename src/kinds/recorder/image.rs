//! The image of a Recorder that names none.
//!
//! The official operator runs the recorder of its own version, which no setting of ours can be known to match, and a
//! restart loses the recordings that are not in S3. So a StatefulSet that we inherit keeps its image until its Pods
//! are replaced for another reason.

use tailkeeper_api::Recorder;

use crate::model::*;

const FALLBACK: &str = "tailscale/tsrecorder:stable";
/// Marks a StatefulSet whose Pod template we wrote.
const FOLLOWS_DEFAULT: &str = "tailkeeper.dev/follows-default-image";
/// Marks one whose image the spec named. That image goes with the name, so that a bad one can be taken back.
const NAMED: &str = "tailkeeper.dev/named-image";

pub fn stateful_set(view: &View, recorder: &Cached<Recorder>, child_meta: &ChildMeta, mut workload: Workload) -> Child {
    let live = view.object(Kind::STATEFUL_SET, &view.local_name(&workload.name));
    let running =
        live.and_then(|live| Some(live.json().pointer("/spec/template/spec/containers/0/image")?.as_str()?.to_owned()));
    let named = workload.main().and_then(|main| main.image.clone());

    if live.is_some_and(|live| live.meta.annotation(FOLLOWS_DEFAULT).is_none()) {
        set_image(&mut workload, named.clone().or(running.clone()));
        let inherited = workload.stateful_set(child_meta);
        let steps = apply(view, &recorder.object.subject(), [inherited.clone()]).unwrap_or_default();
        let replaces_pods = matches!(&steps[..], [Step::Update(_, patch, _)] if !patch["spec"]["template"].is_null());
        if !replaces_pods {
            return inherited;
        }
    }
    let running = running.filter(|_| live.is_some_and(|live| live.meta.annotation(NAMED).is_none()));
    workload.annotations.extend(named.is_some().then(|| (NAMED.into(), "true".into())));
    set_image(&mut workload, named.or(view.settings.recorder_image.clone()).or(running));
    workload.annotations.insert(FOLLOWS_DEFAULT.into(), "true".into());
    workload.stateful_set(child_meta)
}

fn set_image(workload: &mut Workload, image: Option<String>) {
    if let Some(main) = workload.main() {
        main.image = Some(image.unwrap_or_else(|| FALLBACK.into()));
    }
}
