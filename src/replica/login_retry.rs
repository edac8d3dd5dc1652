//! Keeps a device whose proxy asks for a new key although the device is fine.
//!
//! A proxy also asks when it cannot reach the control server, and wipes its state when it gets the key. It leaves the
//! request behind if it is restarted and logs in after all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use serde_json::json;
use tailkeeper_engine::{Cached, Fact, Object, clock};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::REISSUE_KEY;

use crate::apply::{Impact, Pass, Plan, Step, StepError, tailnet_effect};
use crate::base::TailnetName;
use crate::cache::{Pod, Secret, View};
use crate::tailnet::Access;

/// The time between two checks of a device.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A check that is older does not count as the one before the next.
const CHECK_MAX_AGE: Duration = CHECK_INTERVAL.saturating_mul(6);
/// How long a device must be online for that to count without its proxy's word. The API may lag behind a disconnection.
const SURELY_ONLINE: Duration = Duration::from_secs(120);
/// How long a Pod may try to log in before it is restarted.
const MIN_POD_AGE: SignedDuration = SignedDuration::from_secs(30);

/// What the tailnet says of a device.
#[derive(Clone, Copy, PartialEq)]
pub enum DeviceStatus {
    GoneOrExpired,
    Offline,
    OnlineFor(Duration),
}

/// The result of the last [`check_device`].
#[derive(PartialEq)]
enum LastCheck {
    GoneOrExpired,
    /// `online_since` is the time of the first of the checks in a row that have found it online.
    Valid {
        at: Instant,
        online_since: Option<Instant>,
    },
}

impl Fact for LastCheck {
    type Key = (TailnetName, DeviceId);
}

/// Asks the tailnet about the device, and records the answer for the next pass.
pub async fn check_device(pass: &Pass, access: &Access, device: &DeviceId) -> Result<DeviceStatus, StepError> {
    let fact_key = (access.name.clone(), device.clone());
    let found = pass.tailnet(access)?.get_listed_device(device).await?;
    let Some(valid) = found.filter(|found| !found.is_expired()) else {
        pass.set_fact(&fact_key, LastCheck::GoneOrExpired);
        return Ok(DeviceStatus::GoneOrExpired);
    };

    let now = Instant::now();
    if !valid.is_online() {
        pass.set_fact(&fact_key, LastCheck::Valid { at: now, online_since: None });
        return Ok(DeviceStatus::Offline);
    }
    let online_since = match pass.cache.read(|view| view.fact::<LastCheck>(&fact_key)).as_deref() {
        Some(LastCheck::Valid { at, online_since: Some(since) }) if at.elapsed() < CHECK_MAX_AGE => *since,
        _ => now,
    };
    pass.set_fact(&fact_key, LastCheck::Valid { at: now, online_since: Some(online_since) });
    Ok(DeviceStatus::OnlineFor(now - online_since))
}

/// What to do in place of answering a request for a key. `None` if it is to be answered.
pub fn plan(view: &View, access: &Access, state_secret: &str, pod: &str) -> Option<Plan> {
    let secret = view.local::<Secret>(state_secret).filter(|secret| secret.state().rejected_key.is_some())?;
    let device = secret.state().profile.as_ref()?.node_id.clone();

    let last_check = view.fact::<LastCheck>(&(access.name.clone(), device.clone()));
    match last_check.as_deref() {
        Some(LastCheck::GoneOrExpired) => return None,
        Some(LastCheck::Valid { at, .. }) if at.elapsed() < CHECK_INTERVAL => {
            return Some(Plan::after(CHECK_INTERVAL.saturating_sub(at.elapsed())));
        }
        Some(LastCheck::Valid { .. }) | None => {}
    }

    let description = format!("retry the login of {state_secret}, unless device {device} is gone");
    let pod = view.local::<Pod>(pod).filter(|pod| !pod.meta().is_deleting());
    let retry = LoginRetry {
        state_secret: secret.object.clone(),
        device,
        passes_probe: pod.as_ref().is_some_and(|pod| pod.passes_readiness_probe()),
        pod: PodState::of(view, pod.as_ref()),
    };
    let step =
        tailnet_effect(access, Impact::Write, description, async move |pass, access| retry.run(&pass, &access).await);
    Some(Plan::of([step]))
}

/// What can be done with the proxy's Pod for another try.
enum PodState {
    /// There is none, or it is terminating.
    Absent,
    /// It has only just started, or holds data that a restart would lose.
    MustStay,
    Restartable(Arc<Object>),
}

impl PodState {
    fn of(view: &View, pod: Option<&Cached<Pod>>) -> Self {
        let Some(pod) = pod else { return Self::Absent };
        let created = pod.meta().creation_timestamp;
        let is_young = created.is_some_and(|created| clock::now().duration_since(created) < MIN_POD_AGE);
        if is_young || view.holds_data(&pod.object) { Self::MustStay } else { Self::Restartable(pod.object.clone()) }
    }
}

/// Whether a proxy has logged in after all, and left its request behind. An inherited Pod may have no probe.
fn has_logged_in(online_for: Duration, passes_probe: bool) -> bool {
    online_for >= if passes_probe { CHECK_INTERVAL } else { SURELY_ONLINE }
}

/// Checks a device, and has its proxy log in again if the device is still valid.
struct LoginRetry {
    state_secret: Arc<Object>,
    device: DeviceId,
    /// Whether the proxy itself says that it is logged in.
    passes_probe: bool,
    pod: PodState,
}

impl LoginRetry {
    async fn run(&self, pass: &Pass, access: &Access) -> Result<(), StepError> {
        match check_device(pass, access, &self.device).await? {
            // The next pass answers the request.
            DeviceStatus::GoneOrExpired => Ok(()),
            DeviceStatus::OnlineFor(time) if has_logged_in(time, self.passes_probe) => {
                self.withdraw_request(pass).await
            }
            DeviceStatus::OnlineFor(_) => Ok(()),
            DeviceStatus::Offline => self.try_again(pass).await,
        }
    }

    /// A proxy that has asked for a key waits for it with no further try, so only a new Pod logs in again.
    async fn try_again(&self, pass: &Pass) -> Result<(), StepError> {
        match &self.pod {
            PodState::Absent => self.withdraw_request(pass).await,
            PodState::MustStay => Ok(()),
            PodState::Restartable(pod) => {
                tracing::warn!(
                    "{} could not log in although its device exists, and gets a restart; if this repeats, see its log",
                    pod.meta.name
                );
                self.withdraw_request(pass).await?;
                pass.take(Step::Delete(pod.clone())).await
            }
        }
    }

    async fn withdraw_request(&self, pass: &Pass) -> Result<(), StepError> {
        let edit = Step::edit(&self.state_secret, json!({ "data": { REISSUE_KEY: null } }));
        // Not `pass.take`: the proxy puts the request back at each try, which is no conflict with another writer.
        pass.writer.take(edit).await?;
        Ok(())
    }
}
