//! Gives the authenticator's device the tags of the operator's, since a grant holds for the device that looks it up.

use std::time::{Duration, Instant};

use tailkeeper_engine::{Fact, Kind};

use super::{AUTHENTICATOR_STATE, device_in};
use crate::apply::{Impact, Plan, Step, tailnet_effect};
use crate::base::{ApiProxySettings, printable, warning};
use crate::cache::View;
use crate::replica::{ClaimedDevice, Proof};
use crate::tailnet::{Access, tags};

/// How soon the authenticator follows when an administrator retags the operator's device.
const INTERVAL: Duration = Duration::from_secs(300);

#[derive(PartialEq)]
struct Devices {
    front: ClaimedDevice,
    /// `None` until it has logged in.
    authenticator: Option<ClaimedDevice>,
}

/// The last time that the tags were made equal.
#[derive(PartialEq)]
struct Matched {
    devices: Devices,
    /// The front's. `None` if the tailnet has no such device, or it has no tags.
    tags: Option<Vec<String>>,
    at: Instant,
}

impl Fact for Matched {
    type Key = ();
}

/// The tags for a new key of the authenticator. `None` while its first key must wait until the front's are known.
///
/// `plan` gets what keeps the two devices' tags equal.
pub fn of_authenticator(
    view: &View,
    settings: &ApiProxySettings,
    access: &Access,
    plan: &mut Plan,
) -> Option<Vec<String>> {
    let Some(front) = device_in(view, &view.settings.operator_secret) else { return Some(settings.tags.clone()) };
    let devices = Devices { front, authenticator: device_in(view, AUTHENTICATOR_STATE) };
    let matched = view.fact::<Matched>(&());
    let tags = match &matched {
        Some(matched) => Some(matched.tags.clone().unwrap_or_else(|| settings.tags.clone())),
        None if devices.authenticator.is_some() => Some(settings.tags.clone()),
        None => None,
    };
    if let Some(tags) = &tags
        && devices.authenticator.is_none()
        && !tags::same(tags, &settings.tags)
    {
        plan.add(warn_of_other_tags(view, tags));
    }

    if let Some(matched) = matched
        && matched.devices == devices
        && let Some(rest) = INTERVAL.checked_sub(matched.at.elapsed())
    {
        plan.recheck_within(rest);
    } else {
        plan.add([match_tags(access, devices)]);
    }
    tags
}

fn warn_of_other_tags(view: &View, tags: &[String]) -> Option<Step> {
    let state = view.object(Kind::SECRET, &view.local_name(&view.settings.operator_secret))?;
    let message = format_args!(
        "the operator's device has the tags [{}], which the API server proxy's second device needs too; unless the \
         operator's credentials may assign them, kubectl over the tailnet stops",
        tags.join(", ")
    );
    Some(Step::Warn(state.clone(), warning("TagsDiffer", message)))
}

fn match_tags(access: &Access, devices: Devices) -> Step {
    // With no authenticator there is nothing to change, so `plan` may run it.
    let impact = if devices.authenticator.is_some() { Impact::ReadInClusterOnly } else { Impact::Read };
    tailnet_effect(
        access,
        impact,
        format!("read the tags of device {}", devices.front.id),
        async move |pass, access| {
            let wanted = match devices.front.prove(&pass, &access).await? {
                Proof::Proved(front) if !front.tags.is_empty() => Some(front.tags),
                _ => None,
            };
            if let Some(wanted) = &wanted
                && let Some(authenticator) = &devices.authenticator
                && let Proof::Proved(found) = authenticator.prove(&pass, &access).await?
                && !tags::same(&found.tags, wanted)
            {
                pass.tailnet(&access)?.set_device_tags(&authenticator.id, wanted).await?;
                tracing::info!("tagged device {} with {}", authenticator.id, printable(&wanted.join(", ")));
            }
            pass.set_fact(&(), Matched { devices, tags: wanted, at: Instant::now() });
            Ok(())
        },
    )
}
