//! The status of a Recorder.

use std::collections::HashSet;

use tailkeeper_api::{Recorder, RecorderDevice};
use tailkeeper_engine::Cached;

use super::addresses::DeviceLookup;
use super::plan::resolve;
use crate::base::{Cause, Condition, Problem, count};
use crate::cache::View;
use crate::records::devices;
use crate::status::{OfficialCondition, Provisioning, Replica, Replicas, Report};

const READY: &str = "RecorderReady";
const FAILED: &str = "RecorderCreationFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: READY, failure_reason: FAILED };
const TAILNET_UNAVAILABLE: &str = "RecorderTailnetUnavailable";

pub fn report(view: &View, recorder: &Cached<Recorder>) -> Report {
    let mut report = Report::default();
    let resolved = resolve(view, recorder).map(|_| ());
    let provisioning = Provisioning::of(view, &recorder.object, resolved, Some(OFFICIAL));
    if let Some(ready) = provisioning.condition(blocked, Condition::met(READY, "RecorderCreated")) {
        if ready.is_false() && ready.reason != TAILNET_UNAVAILABLE {
            report.events.push(ready.as_event());
        }
        report.conditions.push(ready.observing(&recorder.object));
    }

    let replicas = Replicas::observe(view, &recorder.object, recorder.name(), count(recorder.replicas()));
    let problem = report.add_replicas(view, &recorder.object, &replicas);
    list_devices(view, recorder, &replicas, &mut report);
    report.set_verdict(view, &recorder.object, provisioning.problem(|| problem));
    report
}

fn list_devices(view: &View, recorder: &Cached<Recorder>, replicas: &Replicas, report: &mut Report) {
    let mut devices = Vec::new();
    // The API server keys the list by hostname, and would refuse a status that repeats one.
    let mut hostnames = HashSet::new();
    for (index, replica) in replicas.all.iter().enumerate() {
        let Some(device) = device(view, recorder, replica) else { continue };
        if let Some(summary) = report.summary.replicas.get_mut(index) {
            summary.fqdn = device.url.as_deref().and_then(|url| url.strip_prefix("https://")).map(str::to_owned);
            summary.ips = device.tailnet_ips.iter().filter_map(|ip| ip.parse().ok()).collect();
        }
        if replica.ordinal < replicas.wanted && hostnames.insert(device.hostname.clone()) {
            devices.push(device);
        }
    }
    if recorder.ui_enabled() {
        report.summary.addresses.extend(devices.iter().filter_map(|device| device.url.clone()));
    }
    report.edit(&recorder.status, |status| status.devices = devices);
}

/// A replica's device, by its state or else by the tailnet's answer.
fn device(view: &View, recorder: &Cached<Recorder>, replica: &Replica) -> Option<RecorderDevice> {
    let state = replica.state().filter(|state| state.rejected_key.is_none())?;
    let lookup = view.fact::<DeviceLookup>(&(devices::tailnet_of(&recorder.object), state.device()?.clone()));
    let fqdn = state.profile.as_ref().map(|profile| &profile.login_name).filter(|name| !name.is_empty());
    let url = fqdn.map(|fqdn| format!("https://{fqdn}"));

    if let Some(endpoints) = &state.endpoints {
        let tailnet_ips = endpoints.ips.iter().map(ToString::to_string).collect();
        return Some(RecorderDevice { hostname: endpoints.hostname().into(), tailnet_ips, url });
    }
    if let Some(device) = lookup.as_ref().and_then(|lookup| lookup.device.as_ref()) {
        return Some(RecorderDevice { hostname: device.hostname.clone(), tailnet_ips: device.addresses.clone(), url });
    }
    // Until the tailnet answers, as after a restart, what the status says stands.
    for stored in recorder.status.iter().flat_map(|status| &status.devices) {
        if stored.url == url && (url.is_some() || stored.hostname == replica.name) {
            return Some(stored.clone());
        }
    }
    Some(RecorderDevice { hostname: replica.name.clone(), tailnet_ips: Vec::new(), url })
}

fn blocked(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::TailnetUnavailable => TAILNET_UNAVAILABLE,
        Cause::Invalid => "RecorderInvalid",
        _ => FAILED,
    };
    Condition::new(READY, false, reason, problem)
}
