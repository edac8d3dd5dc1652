//! Both APIs refuse, lose and delay calls, watches lag and break, and the API server restarts.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tailkeeper_engine::Backoff;
use tailkeeper_sandbox::{Call, Fault, Injection, Watches, faults, patience};

use super::rig::{API_RESTARTS, Disturbance, Rig};
use super::scenarios::{self, STAGES, Stage};

const FAULT_RATE: f64 = 0.15;
/// How many writes pass between two breaks of every watch.
const WRITES_PER_BREAK: usize = 25;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// The first write of each kind to each object is applied, and its reply lost.
    LostReplies,
    /// That write gets a conflict from the API server, and a 500 from a tailnet.
    Refusals,
    /// Any call may get any fault, and every event comes late.
    Noise,
    /// Every watch is dropped, and the next time ended with 410.
    BrokenWatches,
    /// The events of these resources are held back until the operator has done all it can, and then lost.
    Blind(&'static [&'static str]),
    ApiServerRestart,
}

const TROUBLES: [Trouble; 8] = [
    Trouble::LostReplies,
    Trouble::Refusals,
    Trouble::Noise,
    Trouble::BrokenWatches,
    Trouble::Blind(&["secrets"]),
    Trouble::Blind(&["pods", "statefulsets", "configmaps", "endpointslices"]),
    Trouble::Blind(&["proxygroups", "proxyclasses", "tailnets", "services"]),
    Trouble::ApiServerRestart,
];

struct Storm {
    trouble: Trouble,
    rule: Option<Injection>,
    /// Delays or holds back events.
    lag: Option<Injection>,
    counted: usize,
    /// Whether what is done once, with the operator at rest, is still to do.
    is_due: bool,
}

impl Storm {
    fn start(rig: &mut Rig, trouble: Trouble) -> Self {
        let watches = rig.w.watches().clone();
        let noise = faults::random(rig.scope.random.u64(..), FAULT_RATE);
        let refusal = |call: &Call| Fault::Status(if call.replica.is_empty() { 500 } else { 409 });
        let (rule, lag) = match trouble {
            Trouble::LostReplies => (Some(rig.inject(first_attempts(|_| Fault::LostReply))), None),
            Trouble::Refusals => (Some(rig.inject(first_attempts(refusal))), None),
            Trouble::Noise => {
                let delay = watches.delay(Duration::from_millis(rig.scope.random.u64(200..600)));
                // Chance may spare a stage of few calls.
                (Some(rig.inject(noise).may_miss()), Some(delay))
            }
            Trouble::BrokenWatches => (Some(rig.inject(break_now_and_then(watches))), None),
            // The edits of only some scenarios need not touch these resources.
            Trouble::Blind(resources) if rig.cast.len() < scenarios::all("").len() => {
                (None, Some(watches.pause(resources).may_miss()))
            }
            Trouble::Blind(resources) => (None, Some(watches.pause(resources))),
            Trouble::ApiServerRestart => (None, None),
        };
        Self { trouble, rule, lag, counted: 0, is_due: true }
    }
}

impl Disturbance for Storm {
    /// The restart is to come in the middle of the work, not after it.
    fn awaits(&self, _scenario: &str) -> bool {
        !(self.is_due && matches!(self.trouble, Trouble::ApiServerRestart))
    }

    /// Each write of a scenario may fail in turn, and so its backoff reaches the longest delay.
    fn time_allowed(&self) -> Duration {
        match self.trouble {
            Trouble::LostReplies | Trouble::Refusals | Trouble::Noise => patience() + 3 * Backoff::RETRY.longest,
            _ => patience(),
        }
    }

    fn act(&mut self, rig: &mut Rig) -> bool {
        match (std::mem::take(&mut self.is_due), self.trouble) {
            (true, Trouble::Blind(_)) => {
                rig.w.watches().expire_all();
                self.lag = None;
            }
            (true, Trouble::ApiServerRestart) => {
                rig.w.must("restart the API server", rig.w.restart_api_server());
                rig.count(API_RESTARTS, 1);
            }
            _ => {
                let hits = self.rule.as_ref().map_or(0, Injection::hits);
                rig.count("calls given a fault", hits - std::mem::replace(&mut self.counted, hits));
                return false;
            }
        }
        true
    }
}

fn first_attempts(fault: fn(&Call) -> Fault) -> impl faults::Rule {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    move |call: &Call| {
        let description = if call.resource == "keys" { call.json()["description"].to_string() } else { String::new() };
        let attempt = format!("{:?} {} {} {description}", call.verb, call.uri, call.name);
        (call.is_change() && seen.lock().insert(attempt)).then(|| fault(call))
    }
}

fn break_now_and_then(watches: Watches) -> impl faults::Rule {
    let writes = Arc::new(AtomicUsize::new(0));
    move |call: &Call| {
        if !call.is_change() {
            return None;
        }
        let end_all = match writes.fetch_add(1, Ordering::Relaxed) % (2 * WRITES_PER_BREAK) {
            0 => Watches::expire_all,
            WRITES_PER_BREAK => Watches::drop_all,
            _ => return None,
        };
        let watches = watches.clone();
        // After the last break, no watch may be open yet.
        Some(Fault::BeforeApplying(Arc::new(move || drop(end_all(&watches).may_miss()))))
    }
}

#[test]
fn no_fault_of_either_api_and_no_tampering_changes_an_end_state() {
    let mut rig = Rig::start("API faults");
    rig.cast_scenarios(3);
    rig.record_baseline(&STAGES);
    super::children::tamper(&mut rig);
    rig.checks_history = true;
    let troubles = if rig.scope.is_full {
        TROUBLES.map(|trouble| [trouble; 3]).to_vec()
    } else {
        vec![STAGES.map(|_| rig.scope.random.choice(TROUBLES).unwrap())]
    };
    for by_stage in troubles {
        let mut label = by_stage.map(|trouble| format!("{trouble:?}")).to_vec();
        label.dedup();
        rig.run(&label.join(" then "), &rig.names(), |rig, stage: Stage| Storm::start(rig, by_stage[stage as usize]));
    }
    super::isolation::obstruct(&mut rig);
    rig.finish();
}
