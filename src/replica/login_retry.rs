//! Keeps a device whose proxy asks for a new key although the device is fine.
//!
//! A proxy also asks when it cannot reach the control server, and wipes its state when it gets the key. It leaves the
//! request behind if it is restarted and logs in after all.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_engine::{Fact, Kind};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::REISSUE_KEY;

use crate::apply::{Impact, Pass, Plan, Step, StepError, tailnet_effect};
use crate::base::TailnetName;
use crate::cache::{Secret, View};
use crate::tailnet::Access;

/// The time between two looks. The tailnet learns within it that a proxy has hung up.
const LOOK: Duration = Duration::from_secs(10);
/// How long a Pod is left before the next one gets to try.
const POD_LIFE: SignedDuration = SignedDuration::from_secs(30);

#[derive(PartialEq)]
pub enum Sighting {
    /// The tailnet has no such device, or it has expired.
    Lost,
    Valid {
        at: Instant,
        is_online: bool,
    },
}

impl Fact for Sighting {
    type Key = (TailnetName, DeviceId);
}

/// Asks the tailnet, and notes the answer.
pub async fn look(pass: &Pass, access: &Access, device: &DeviceId) -> Result<Option<bool>, StepError> {
    let found = pass.tailnet(access)?.get_listed_device(device).await?;
    let is_online = found.filter(|it| !it.is_expired(Timestamp::now())).map(|it| it.is_online());
    let sighting = is_online.map_or(Sighting::Lost, |is_online| Sighting::Valid { at: Instant::now(), is_online });
    pass.set_fact(&(access.name.clone(), device.clone()), sighting);
    Ok(is_online)
}

/// What to do in place of answering a request for a key. `None` if it is to be answered.
pub fn plan(view: &View, access: &Access, state_secret: &str, pod: &str) -> Option<Plan> {
    let secret = view.local::<Secret>(state_secret).filter(|secret| secret.state().rejected_key.is_some())?;
    let device = secret.state().profile.as_ref()?.node_id.clone();
    let was_online = match view.fact(&(access.name.clone(), device.clone())).as_deref() {
        Some(Sighting::Lost) => return None,
        Some(Sighting::Valid { at, .. }) if at.elapsed() < LOOK => {
            return Some(Plan::after(LOOK.saturating_sub(at.elapsed())));
        }
        Some(Sighting::Valid { at, is_online }) => *is_online && at.elapsed() < 6 * LOOK,
        None => false,
    };
    let pod = view.object(Kind::POD, &view.local_name(pod)).filter(|pod| !pod.meta.is_deleting()).cloned();
    let created = pod.as_ref().and_then(|pod| pod.meta.creation_timestamp);
    let is_young = created.is_some_and(|created| Timestamp::now().duration_since(created) < POD_LIFE);
    let holds_data = pod.as_ref().is_some_and(|pod| view.holds_data(pod));
    let description = format!("have {state_secret} try its login again, unless device {device} is gone");
    Some(Plan::of([tailnet_effect(access, Impact::Write, description, async move |pass, access| {
        // The proxy puts it back at each try, which is no fight over a field of ours.
        let edit = Step::edit(&secret.object, json!({ "data": { REISSUE_KEY: null } }));
        let withdraw = async { pass.writer.take(edit).await.map(drop).map_err(StepError::from) };
        match (look(&pass, &access, &device).await?, pod) {
            (Some(true), _) if was_online => withdraw.await,
            (Some(false), None) => withdraw.await,
            // It waits for its key with no further try.
            (Some(false), Some(pod)) if !is_young && !holds_data => {
                tracing::warn!("{} could not log in although its device exists, and gets a restart", pod.meta.name);
                withdraw.await?;
                pass.take(Step::Delete(pod)).await
            }
            _ => Ok(()),
        }
    })]))
}
