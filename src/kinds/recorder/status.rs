//! The status of a Recorder.

use std::collections::HashSet;

use tailkeeper_api::{Recorder, RecorderDevice};
use tailkeeper_engine::Cached;

use super::addresses::DeviceLookup;
use super::plan::resolve;
use crate::base::{Cause, Condition, Problem, count};
use crate::cache::View;
use crate::records::devices;
use crate::status::{Provisioning, Replica, Replicas, Report};

const READY: &str = "RecorderReady";
const FAILED: &str = "RecorderCreationFailed";
const TAILNET_UNAVAILABLE: &str = "RecorderTailnetUnavailable";

pub fn report(view: &View, recorder: &Cached<Recorder>) -> Report {
    let mut report = Report::default();
    let provisioning = Provisioning::of(view, &recorder.object, resolve(view, recorder).map(drop), (READY, FAILED));
    let ready = provisioning.condition(blocked, Condition::met(READY, "RecorderCreated"));
    let fault = ready.as_ref().filter(|ready| ready.is_false() && ready.reason != TAILNET_UNAVAILABLE);
    report.events.extend(fault.map(Condition::as_event));
    report.conditions.extend(ready.map(|ready| ready.observing(&recorder.object)));

    let replicas = Replicas::observe(view, &recorder.object, recorder.name(), count(recorder.replicas()));
    let problem = report.add_replicas(view, &recorder.object, &replicas);
    let mut devices = Vec::new();
    for (index, replica) in replicas.all.iter().enumerate() {
        let Some(device) = device(view, recorder, replica) else { continue };
        if let Some(summary) = report.summary.replicas.get_mut(index) {
            summary.fqdn = device.url.as_deref().and_then(|url| url.strip_prefix("https://")).map(str::to_owned);
            summary.ips = device.tailnet_ips.iter().filter_map(|ip| ip.parse().ok()).collect();
        }
        devices.extend((replica.ordinal < replicas.wanted).then_some(device));
    }
    // The API server keys the list by hostname, and would refuse a status that repeats one.
    let mut hostnames = HashSet::new();
    devices.retain(|device| hostnames.insert(device.hostname.clone()));
    report.summary.addresses.extend(devices.iter().filter(|_| recorder.ui_enabled()).filter_map(|it| it.url.clone()));
    report.edit(&recorder.status, |status| status.devices = devices);
    report.set_verdict(view, &recorder.object, provisioning.problem(|| problem));
    report
}

fn device(view: &View, recorder: &Cached<Recorder>, replica: &Replica) -> Option<RecorderDevice> {
    let state = replica.state().filter(|state| state.rejected_key.is_none())?;
    let lookup = view.fact::<DeviceLookup>(&(devices::tailnet_of(&recorder.object), state.device()?.clone()));
    let fqdn = state.profile.as_ref().map(|profile| &profile.login_name).filter(|name| !name.is_empty());
    let url = fqdn.map(|fqdn| format!("https://{fqdn}"));
    let (hostname, tailnet_ips) = match (&state.endpoints, lookup.as_ref().and_then(|seen| seen.device.as_ref())) {
        (Some(endpoints), _) => (endpoints.hostname().into(), endpoints.ips.iter().map(ToString::to_string).collect()),
        (None, Some(device)) => (device.hostname.clone(), device.addresses.clone()),
        // Until the tailnet answers, as after a restart, what the status says stands.
        (None, None) => {
            let mut stored = recorder.status.iter().flat_map(|status| &status.devices);
            let stored = stored.find(|stored| stored.url == url && (url.is_some() || stored.hostname == replica.name));
            stored.map_or((replica.name.clone(), Vec::new()), |it| (it.hostname.clone(), it.tailnet_ips.clone()))
        }
    };
    Some(RecorderDevice { hostname, tailnet_ips, url })
}

fn blocked(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::TailnetUnavailable => TAILNET_UNAVAILABLE,
        Cause::Invalid => "RecorderInvalid",
        _ => FAILED,
    };
    Condition::new(READY, false, reason, problem)
}
