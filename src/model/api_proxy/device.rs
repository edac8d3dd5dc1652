//! Keeps the operator's device through an outage.
//!
//! A proxy that cannot reach the control server as it starts asks for a new key, and wipes its state when it gets one.
//! That would cost the address in every kubeconfig, so the front gets a key only once its device is of no use.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_tailscale::api::DeviceId;

use super::POD;
use crate::model::*;

/// How long a Pod is left before the next one gets to try.
const PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// The tailnet has no such device, or it has expired.
#[derive(PartialEq)]
struct Lost;

impl Fact for Lost {
    type Key = DeviceId;
}

/// What to do in place of answering the front's request for a key. `None` if there is none, or it is to be answered.
pub fn hold_key(view: &View, access: &Access) -> Option<Plan> {
    let secret = view.local::<Secret>(&view.settings.operator_secret)?;
    secret.state().rejected_key.as_ref()?;
    let device = secret.state().device().filter(|device| view.fact::<Lost>(device).is_none())?.clone();
    let pod = view.object(Kind::POD, &view.local_name(POD)).filter(|pod| !pod.meta.is_deleting()).cloned();
    let age = pod.as_ref().and_then(|pod| pod.meta.creation_timestamp).map(|at| Timestamp::now().duration_since(at));
    if let Some(rest) = age.and_then(|age| Duration::try_from(PAUSE - age).ok()) {
        return Some(Plan::after(rest));
    }
    let description = format!("restart Pod {POD}, unless device {device} is gone");
    Some(Plan::of([access.effect(Impact::Changes, description, async move |pass, access| {
        let devices = pass.tailnet(&access)?.list_devices().await?;
        if !devices.iter().any(|it| it.id().as_ref() == Some(&device) && !it.is_expired(Timestamp::now())) {
            pass.learn(&device, Lost);
            return Ok(());
        }
        tracing::warn!("{POD} could not log in although its device exists, and gets a restart; see its log");
        // It waits for its key with no further try, and leaves its request behind when it stops.
        pass.take(Step::edit(&secret.object, json!({ "data": { "reissue_authkey": null } }))).await?;
        if let Some(pod) = pod {
            pass.take(Step::Delete(pod)).await?;
        }
        Ok(())
    })]))
}
