//! Watches each tailnet's side, with a few calls per interval whatever the number of objects.
//!
//! A poll notes what this cluster has there ([`watched`]), then calls the API and [`judge`]s each item. Once two
//! readings in a row agree, the [record](faults) follows them. Reports read only that, and so does [`restart`].

mod approvals;
mod claims;
mod judge;
mod restart;
mod watched;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Fact, Kind};
use tailkeeper_tailscale::api::{Client, DeviceId, Error, ErrorKind, Service};

use crate::apply::{Impact, Instances, Plan, Step, Task, apply, tailnet_effect};
use crate::base::{Problem, Subject, TailnetName};
use crate::cache::View;
use crate::records::faults::{self, Fault, Faults, Item};
use crate::tailnet::Access;
use crate::tailnet::credentials::CredentialCheck;
use approvals::Approvals;
use claims::Disagreements;
use judge::Devices;
use watched::Watched;

pub const OWN_TASK: Task = Task {
    title: "the health of the operator's tailnet",
    category: "TailnetPoll",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};
pub const TASK: Task = Task { title: "the health of Tailnet ", instances: Instances::each::<Tailnet>(), ..OWN_TASK };

/// The last reading of an item that told anything.
#[derive(Clone)]
struct Reading {
    fault: Option<Fault>,
    /// Whether the one before said the same.
    is_confirmed: bool,
}

/// What a tailnet's polls have found in this term of leadership.
pub struct Polled {
    next: Instant,
    /// When the devices were last listed, or else when polling began.
    pub listed: Instant,
    /// Why the last poll could not list them, or the Tailscale Services that the cluster has.
    failure: Option<Problem>,
    /// Whether the last poll listed the devices.
    has_listed: bool,
    /// Every item that is watched.
    readings: BTreeMap<Item, Option<Reading>>,
    /// Whether the list had any device of ours, which shows that it is of the right tailnet.
    has_our_devices: bool,
    /// The devices that had a Pod when the poll began.
    with_pods: BTreeSet<DeviceId>,
    approvals: Approvals,
    disagreements: Disagreements,
}

/// Each poll is news.
impl PartialEq for Polled {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl Fact for Polled {
    type Key = TailnetName;
}

impl Polled {
    fn reading(&self, item: &Item) -> Option<&Reading> {
        self.readings.get(item)?.as_ref()
    }

    pub fn has_read(&self, item: &Item) -> bool {
        self.reading(item).is_some()
    }

    /// Whether the last reading found the item, and nothing wrong with it.
    pub fn is_sound(&self, item: &Item) -> bool {
        self.reading(item).is_some_and(|reading| reading.fault.is_none())
    }

    /// A failed call confirms nothing, so it leaves the record as it is.
    fn faults(&self, stored: &Faults) -> Faults {
        let fault = |(item, reading): (&Item, &Option<Reading>)| match reading {
            Some(Reading { fault, is_confirmed: true }) => Some((item.clone(), fault.clone()?)),
            _ => Some((item.clone(), stored.get(item)?.clone())),
        };
        self.readings.iter().filter_map(fault).collect()
    }
}

pub fn subject(tailnet: &TailnetName) -> Subject {
    tailnet.resource().map_or(OWN_TASK.on(""), |name| TASK.on(name))
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let tailnet = Some(TailnetName::new(name)).filter(|tailnet| view.has_tailnet(tailnet))?;
    let store = |faults| store_faults(view, &tailnet, &subject(&tailnet), faults).map_or_else(Plan::from, Plan::of);
    let Some(interval) = view.settings.tailnet_poll else { return Some(store(Faults::new())) };
    let Ok(access) = Access::unchecked(view, &tailnet) else { return Some(Plan::default()) };

    let polled = view.fact::<Polled>(&tailnet);
    let mut plan = match polled.as_ref().and_then(|polled| polled.next.checked_duration_since(Instant::now())) {
        Some(rest) => Plan::after(rest),
        None => Plan::of([step(&access, interval, polled.clone())]),
    };
    if let Some(polled) = polled {
        let stored = faults::stored(view, &tailnet);
        plan.absorb(store(polled.faults(&stored)));
        plan.add(view.unwatched(|| restart::next(view, &tailnet, &polled, &stored)).into_iter().flatten());
        plan.problem = plan.problem.or(polled.failure.clone());
    }
    Some(plan)
}

/// One poll.
pub fn step(access: &Access, interval: Duration, before: Option<Arc<Polled>>) -> Step {
    let description = format!("list the devices of {}", access.name);
    tailnet_effect(access, Impact::ReadInClusterOnly, description, async move |pass, access| {
        // Before the calls, so that a device which joins meanwhile is not taken for gone.
        let watched = pass.cache.read(|view| Watched::on(view, &access.name));
        let mut poll = Poll {
            client: pass.tailnet(&access)?,
            approvals: before.as_ref().map(|before| before.approvals.clone()).unwrap_or_default(),
            found: BTreeMap::new(),
            has_our_devices: false,
            services: None,
        };
        let failure = poll.read(&watched).await.err();
        let mut disagreements = before.as_ref().map(|before| before.disagreements.clone()).unwrap_or_default();
        // On another tailnet, a claim would make each name anew.
        if poll.found.get(&Item::Credentials) != Some(&Some(Fault::WrongTailnet)) {
            let services = poll.services.as_ref().and_then(|services| services.as_deref().ok());
            disagreements.compare(&pass, &access.name, watched.services.keys(), services);
        }
        let reading = |item: &Item| {
            let earlier = before.as_ref().and_then(|before| before.reading(item));
            let Some(fault) = poll.found.get(item) else { return earlier.cloned() };
            Some(Reading { fault: fault.clone(), is_confirmed: earlier.is_some_and(|it| it.fault == *fault) })
        };
        let readings = watched.items().map(|item| (item.clone(), reading(&item))).collect();
        // Clusters that share a tailnet should not all call at once.
        let next = Instant::now() + interval.mul_f64(0.9 + fastrand::f64() / 5.0);
        let has_listed = failure.is_none();
        let listed = before.filter(|_| !has_listed).map_or_else(Instant::now, |before| before.listed);
        let Poll { has_our_devices, approvals, services, .. } = poll;
        let failure =
            failure.or(services.and_then(Result::err).filter(|_| !watched.services.is_empty())).map(Problem::from);
        let with_pods = watched.devices.into_iter().filter_map(|(id, it)| it.has_pod.then_some(id)).collect();
        pass.set_fact(
            &access.name,
            Polled {
                next,
                listed,
                failure,
                has_listed,
                readings,
                has_our_devices,
                with_pods,
                approvals,
                disagreements,
            },
        );
        Ok(())
    })
}

struct Poll {
    client: Client,
    /// An item of which nothing could be learnt is absent.
    found: BTreeMap<Item, Option<Fault>>,
    has_our_devices: bool,
    approvals: Approvals,
    services: Option<Result<Vec<Service>, Error>>,
}

impl Poll {
    /// Fails if the devices cannot be listed. The other calls need a scope that not all credentials have.
    async fn read(&mut self, watched: &Watched) -> Result<(), Error> {
        let listed = self.client.list_devices().await.inspect_err(|error| {
            if error.kind() == ErrorKind::CredentialsRefused {
                self.found.insert(Item::Credentials, Some(Fault::Refused(error.to_string())));
            }
        })?;
        let devices = Devices::new(&listed, jiff::Timestamp::now());
        self.has_our_devices = watched.devices.keys().any(|id| devices.has(id));
        let is_wrong = !self.has_our_devices && watched.domain.as_ref().is_some_and(|ours| devices.are_outside(ours));
        self.found.insert(Item::Credentials, is_wrong.then_some(Fault::WrongTailnet));
        if is_wrong {
            return Ok(());
        }
        for (id, device) in &watched.devices {
            self.found.insert(Item::Device(id.clone()), devices.fault_of_ours(id, device));
        }

        let targets = Vec::from_iter(watched.targets.iter().filter_map(|it| Some((it, devices.fault_of_target(it)?))));
        let needs_services = !watched.services.is_empty() || targets.iter().any(|(_, it)| *it == Some(Fault::Missing));
        if needs_services {
            self.services = Some(self.client.list_services().await);
        }
        let services = self.services.as_ref().and_then(|services| services.as_deref().ok());
        for (target, fault) in targets {
            let fault = match (&fault, services) {
                (Some(Fault::Missing), None) => continue,
                (Some(Fault::Missing), Some(services))
                    if judge::is_service(target, watched.domain.as_deref(), services) =>
                {
                    None
                }
                _ => fault,
            };
            self.found.insert(Item::Target(target.clone()), fault);
        }
        if services.is_some() {
            self.found.extend(self.approvals.read(&self.client, &watched.services).await);
        }
        Ok(())
    }
}

/// The write that makes the record say this, if it needs one.
fn store_faults(view: &View, tailnet: &TailnetName, writer: &Subject, faults: Faults) -> Result<Vec<Step>, Problem> {
    let name = faults::name(tailnet);
    if faults.is_empty() {
        let live = view.object(Kind::CONFIG_MAP, &view.local_name(&name)).filter(|it| !it.meta.is_deleting());
        return Ok(Vec::from_iter(live.cloned().map(Step::Delete)));
    }
    let mut record = faults::config_map(tailnet, faults);
    if let Some(resource) = tailnet.resource().and_then(|name| view.spec::<Tailnet>(name)) {
        // It goes with the Tailnet. As that one's child, it would be pruned for being in no desired state.
        let mut owner = resource.object.as_owner();
        owner["controller"] = json!(false);
        record = record.with(json!({ "metadata": { "ownerReferences": [owner] } }));
    }
    apply(view, writer, [record.adoptable()])
}

/// Whether a tailnet's credentials work. `None` until anything has been learnt of them.
pub fn are_credentials_valid(view: &View, tailnet: &TailnetName) -> Option<bool> {
    let Ok(access) = Access::to(view, tailnet) else { return Some(false) };
    if faults::of(view, tailnet, Item::Credentials).is_some() {
        return Some(false);
    }
    let is_polled = view.fact::<Polled>(tailnet).is_some_and(|polled| polled.has_read(&Item::Credentials));
    (is_polled || CredentialCheck::of(view, &access).is_some()).then_some(true)
}
