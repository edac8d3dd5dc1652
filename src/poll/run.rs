//! One poll of a tailnet: its calls, and the [`Polled`] that they add up to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailkeeper_tailscale::api::{Client, Error, ErrorKind, Service};

use super::approvals::Approvals;
use super::judge::{self, Devices, TargetStatus};
use super::listing::Listing;
use super::polled::{Polled, Reading};
use super::watched::Watched;
use crate::apply::{Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::Problem;
use crate::records::faults::{Fault, Item};
use crate::tailnet::Access;

/// The step that polls the tailnet once, and replaces the `previous` result with its own.
pub fn step(access: &Access, interval: Duration, previous: Option<Arc<Polled>>) -> Step {
    let description = format!("list the devices of {}", access.name);
    tailnet_effect(access, Impact::ReadInClusterOnly, description, async move |pass, access| {
        let polled = poll(&pass, &access, interval, previous.as_deref()).await?;
        pass.set_fact(&access.name, polled);
        Ok(())
    })
}

async fn poll(
    pass: &Pass,
    access: &Access,
    interval: Duration,
    previous: Option<&Polled>,
) -> Result<Polled, StepError> {
    // Before the calls, so that a device which joins meanwhile is not taken for gone.
    let watched = pass.cache.read(|view| Watched::on(view, &access.name));
    let client = pass.tailnet(access)?;
    let mut approvals = previous.map(|previous| previous.approvals.clone()).unwrap_or_default();
    let findings = Findings::gather(&client, &watched, previous, &mut approvals).await;

    let mut disagreements = previous.map(|previous| previous.disagreements.clone()).unwrap_or_default();
    disagreements.compare(pass, &access.name, watched.services.keys(), findings.services.as_deref());

    let last_listed_at = match previous {
        Some(previous) if !findings.has_listed => previous.last_listed_at,
        _ => Instant::now(),
    };
    Ok(Polled {
        next_poll: Instant::now() + jittered(interval),
        last_listed_at,
        has_listed: findings.has_listed,
        readings: findings.readings(&watched, previous),
        devices_with_pods: watched.devices_with_pods(),
        failure: findings.failure.map(Problem::from),
        approvals,
        disagreements,
    })
}

/// The interval, give or take a tenth. Clusters that share a tailnet should not all call at once.
fn jittered(interval: Duration) -> Duration {
    interval.mul_f64(0.9 + fastrand::f64() / 5.0)
}

async fn read_devices(client: &Client, watched: &Watched, previous: Option<&Polled>) -> Result<Listing, Error> {
    // The client remembers a refusal for a while, and each reading must be a new one.
    if previous.is_some_and(Polled::found_wrong_tailnet) {
        client.check_tailnet().await?;
    }
    Listing::read(client, watched, |id| previous.is_some_and(|previous| previous.is_confirmed_gone(id))).await
}

/// What the calls of one poll have found.
#[derive(Default)]
struct Findings {
    /// The fault of each item, or `None` if it has none. An item of which nothing could be learnt is absent.
    faults: BTreeMap<Item, Option<Fault>>,
    /// Whether the devices could be listed.
    has_listed: bool,
    /// The tailnet's Tailscale Services, if they were needed and could be listed.
    services: Option<Vec<Service>>,
    /// The failed call that is worth reporting.
    failure: Option<Error>,
}

impl Findings {
    async fn gather(client: &Client, watched: &Watched, previous: Option<&Polled>, approvals: &mut Approvals) -> Self {
        let listing = match read_devices(client, watched, previous).await {
            Ok(listing) => listing,
            Err(error) => return Self::of_failed_list(error),
        };
        let devices = Devices::new(&listing, watched.domain.as_deref());
        let mut findings = Self { has_listed: true, ..Self::default() };

        findings.faults.insert(Item::Credentials, None);
        for (id, device) in &watched.devices {
            if devices.has(id) || listing.gone.contains(id) {
                findings.faults.insert(Item::Device(id.clone()), devices.fault_of_ours(id, device));
            }
        }
        let unlisted_targets = findings.judge_targets(&devices, watched);
        if !watched.services.is_empty() || !unlisted_targets.is_empty() {
            findings.judge_services(client, watched, &unlisted_targets, approvals).await;
        }
        findings
    }

    fn of_failed_list(error: Error) -> Self {
        let mut faults = BTreeMap::new();
        if error.kind() == ErrorKind::CredentialsRefused {
            faults.insert(Item::Credentials, Some(Fault::Refused(error.to_string())));
        } else if error.kind() == ErrorKind::WrongTailnet {
            faults.insert(Item::Credentials, Some(Fault::WrongTailnet));
        }
        Self { faults, failure: Some(error), ..Self::default() }
    }

    /// Judges the egress targets that a device has. Returns those that none has, which may be Tailscale Services.
    fn judge_targets<'a>(&mut self, devices: &Devices, watched: &'a Watched) -> Vec<&'a str> {
        let mut unlisted = Vec::new();
        for (target, resolved) in &watched.targets {
            match devices.status_of_target(target, *resolved) {
                TargetStatus::Found(fault) => {
                    self.faults.insert(Item::Target(target.clone()), fault);
                }
                TargetStatus::NotListed => unlisted.push(target.as_str()),
                TargetStatus::Unknown => {}
            }
        }
        unlisted
    }

    /// Lists the Tailscale Services, looks for the `unlisted_targets` among them, and checks that ours are approved.
    async fn judge_services(
        &mut self,
        client: &Client,
        watched: &Watched,
        unlisted_targets: &[&str],
        approvals: &mut Approvals,
    ) {
        let services = match client.list_services().await {
            Ok(services) => services,
            Err(error) => {
                // Not all credentials have the scope for this. That is a failure only if the cluster has such Services.
                if !watched.services.is_empty() {
                    self.failure = Some(error);
                }
                return;
            }
        };

        for &target in unlisted_targets {
            let is_service = judge::is_service(target, watched.domain.as_deref(), &services);
            let fault = if is_service { None } else { Some(Fault::Missing) };
            self.faults.insert(Item::Target(target.to_owned()), fault);
        }
        self.faults.extend(approvals.read(client, &watched.services).await);
        self.services = Some(services);
    }

    /// The reading of each watched item. One of which this poll learnt nothing keeps its previous reading.
    fn readings(&self, watched: &Watched, previous: Option<&Polled>) -> BTreeMap<Item, Option<Reading>> {
        let mut readings = BTreeMap::new();
        for item in watched.items() {
            let earlier = previous.and_then(|previous| previous.reading(&item));
            let reading = match self.faults.get(&item) {
                Some(fault) => {
                    let is_confirmed = earlier.is_some_and(|earlier| earlier.fault == *fault);
                    Some(Reading { fault: fault.clone(), is_confirmed })
                }
                None => earlier.cloned(),
            };
            readings.insert(item, reading);
        }
        readings
    }
}
