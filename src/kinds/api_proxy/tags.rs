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
struct Matched {
    devices: (ClaimedDevice, Option<ClaimedDevice>),
    /// `None` if the tailnet has no such device, or it has no tags.
    tags: Option<Vec<String>>,
    at: Instant,
}

impl Fact for Matched {
    type Key = ();
}

/// What keeps the tags equal, and those for a new key. They are `None` while the first key must wait for them.
pub fn of_authenticator(view: &View, settings: &ApiProxySettings, access: &Access) -> (Plan, Option<Vec<String>>) {
    let Some(front) = device_in(view, &view.settings.operator_secret) else {
        return (Plan::default(), Some(settings.tags.clone()));
    };
    let devices = (front, device_in(view, AUTHENTICATOR_STATE));
    let matched = view.fact::<Matched>(&());
    let tags = match &matched {
        Some(matched) => Some(matched.tags.clone().unwrap_or_else(|| settings.tags.clone())),
        None => devices.1.is_some().then(|| settings.tags.clone()),
    };
    let mut plan = Plan::default();
    if let Some(tags) = tags.as_ref().filter(|tags| devices.1.is_none() && !tags::same(tags, &settings.tags)) {
        let message = format_args!(
            "the operator's device has the tags [{}], which the API server proxy's second device needs too; unless the \
             operator's credentials may assign them, kubectl over the tailnet stops",
            tags.join(", ")
        );
        let state = view.object(Kind::SECRET, &view.local_name(&view.settings.operator_secret));
        plan.add(state.map(|state| Step::Warn(state.clone(), warning("TagsDiffer", message))));
    }
    let current = matched.filter(|matched| matched.devices == devices);
    match current.and_then(|matched| INTERVAL.checked_sub(matched.at.elapsed())) {
        Some(rest) => plan.recheck_within(rest),
        None => plan.add([match_tags(access, devices)]),
    }
    (plan, tags)
}

fn match_tags(access: &Access, devices: (ClaimedDevice, Option<ClaimedDevice>)) -> Step {
    // With no authenticator there is nothing to change, so `plan` may run it.
    let impact = if devices.1.is_some() { Impact::ReadInClusterOnly } else { Impact::Read };
    tailnet_effect(access, impact, format!("read the tags of device {}", devices.0.id), async move |pass, access| {
        let wanted = match devices.0.prove(&pass, &access).await? {
            Proof::Proved(front) if !front.tags.is_empty() => Some(front.tags),
            _ => None,
        };
        if let (Some(wanted), Some(authenticator)) = (&wanted, &devices.1)
            && let Proof::Proved(found) = authenticator.prove(&pass, &access).await?
            && !tags::same(&found.tags, wanted)
        {
            pass.tailnet(&access)?.set_device_tags(&authenticator.id, wanted).await?;
            tracing::info!("tagged device {} with {}", authenticator.id, printable(&wanted.join(", ")));
        }
        pass.set_fact(&(), Matched { devices, tags: wanted, at: Instant::now() });
        Ok(())
    })
}
