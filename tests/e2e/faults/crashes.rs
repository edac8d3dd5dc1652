//! The operator dies after each single write, to either API.
//!
//! Scenarios share a death. Once a scenario's chosen write is applied, its reply and all later writes for that scenario
//! are lost, so to the cluster and the tailnet the operator is dead from that write on. Once it is at rest for the
//! other scenarios, it is killed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tailkeeper_sandbox::{Call, Fault, Injection};

use super::rig::{Disturbance, Rig};
use super::scenarios::{STAGES, Stage};

/// A change of mind follows one write in this many. Successive seeds cover them all.
const STRIDE: usize = 3;

const CRASHES: &str = "crashes";
const CRASHES_WITH_TURN: &str = "crashes with a change of mind";

#[derive(Clone, Copy, PartialEq)]
enum Fuse {
    /// This many writes from now.
    Burning(usize),
    Applying,
    Blown,
}

struct Crash {
    fuses: Arc<Mutex<BTreeMap<String, Fuse>>>,
    /// The stage that the user turns to while the operator is dead.
    turn: Option<Stage>,
    _rule: Injection,
}

impl Crash {
    /// `writes` gives each scenario's fatal write, counted from 1.
    fn after(rig: &Rig, writes: impl IntoIterator<Item = (String, usize)>, turn: Option<Stage>) -> Self {
        let fuses: BTreeMap<_, _> = writes.into_iter().map(|(name, nth)| (name, Fuse::Burning(nth))).collect();
        let (fuses, owner) = (Arc::new(Mutex::new(fuses)), rig.attribution());
        let shared = fuses.clone();
        let rule = move |call: &Call| {
            let scenario = owner(call)?;
            let mut fuses = shared.lock();
            let fuse = fuses.get_mut(&scenario)?;
            match *fuse {
                Fuse::Burning(left @ 2..) => {
                    *fuse = Fuse::Burning(left - 1);
                    None
                }
                Fuse::Burning(_) => {
                    *fuse = Fuse::Applying;
                    let fuses = shared.clone();
                    Some(Fault::AfterApplying(Arc::new(move || {
                        fuses.lock().entry(scenario.clone()).and_modify(|fuse| *fuse = Fuse::Blown);
                    })))
                }
                Fuse::Applying | Fuse::Blown => Some(Fault::LostRequest),
            }
        };
        // A stage may have fewer writes than the number, and how many it has varies with timing.
        Self { fuses, turn, _rule: rig.inject(rule).may_miss() }
    }

    /// A write that is being applied counts: if its sender is gone, nothing ever reports its end.
    fn struck(&self) -> Vec<String> {
        let fuses = self.fuses.lock();
        fuses.iter().filter(|(_, fuse)| !matches!(fuse, Fuse::Burning(_))).map(|(name, _)| name.clone()).collect()
    }
}

impl Disturbance for Crash {
    fn awaits(&self, scenario: &str) -> bool {
        self.fuses.lock().get(scenario) != Some(&Fuse::Blown)
    }

    fn act(&mut self, rig: &mut Rig) -> bool {
        let blown = self.struck();
        if blown.is_empty() {
            return self.turn.is_some() && rig.reapply_missing();
        }
        self.turn.inspect(|stage| rig.enter(&blown, *stage));
        rig.w.operator().kill();
        // A write that was under way dies with the process, and counts as well.
        let died: Vec<_> = self.fuses.lock().extract_if(.., |_, fuse| !matches!(fuse, Fuse::Burning(_))).collect();
        // Now there is most to tell of, and unspent keys lie in their Secrets.
        if rig.scope.random.u8(..8) == 0 || !rig.scope.is_full {
            let command = rig.scope.random.choice([&["plan"][..], &["plan", "-o", "json"], &["status", "-o", "json"]]);
            let run = rig.command(command.unwrap());
            assert!(matches!(run.code, Some(0 | 1)), "{}", run.stderr);
        }
        rig.w.must("restart the operator", rig.w.operator().restart());
        rig.count(if self.turn.is_some() { CRASHES_WITH_TURN } else { CRASHES }, died.len());
        rig.count("restarts", 1);
        true
    }
}

/// The numbers of the writes to die after: all that these stages have, or in a sample one round of random ones.
fn rounds(rig: &mut Rig, stages: &[Stage]) -> Vec<Vec<(String, usize)>> {
    let most = |name: String| {
        let most = stages.iter().map(|stage| rig.baseline.writes(&name, *stage)).max().unwrap_or_default();
        assert!(most > 0, "{name} has no write to die after");
        (name, most)
    };
    let most: Vec<_> = rig.names().into_iter().map(most).collect();
    if !rig.scope.is_full {
        return vec![most.into_iter().map(|(name, most)| (name, rig.scope.random.usize(1..=most))).collect()];
    }
    let round = |nth| most.iter().filter(|(_, most)| nth <= *most).map(|(name, _)| (name.clone(), nth)).collect();
    (1..).map(round).take_while(|round: &Vec<_>| !round.is_empty()).collect()
}

fn describe(round: &[(String, usize)]) -> (String, Vec<String>) {
    let mut writes: Vec<_> = round.iter().map(|(_, nth)| *nth).collect();
    writes.dedup();
    (format!("crash after write {writes:?}"), round.iter().map(|(name, _)| name.clone()).collect())
}

#[test]
fn a_crash_after_any_write_changes_no_end_state() {
    let mut rig = Rig::start("crashes");
    rig.cast_scenarios(4);
    rig.record_baseline(&STAGES);
    for round in rounds(&mut rig, &STAGES) {
        let (label, names) = describe(&round);
        let most = |name: &str| rig.baseline.writes(name, Stage::Edited).max(rig.baseline.writes(name, Stage::Deleted));
        let past_edit = round.iter().filter(|(name, nth)| rig.scope.is_full && *nth > most(name));
        rig.unedited = past_edit.map(|(name, _)| name.clone()).collect();
        rig.run(&label, &names, |rig, stage| {
            let within = |(name, nth): &(String, usize)| match rig.baseline.writes(name, stage) {
                writes @ 1.. if !rig.scope.is_full => (name.clone(), (nth - 1) % writes + 1),
                _ => (name.clone(), *nth),
            };
            Crash::after(rig, round.iter().map(within), None)
        });
    }
    rig.assert_counted(CRASHES);
    rig.finish();
}

#[test]
fn a_creation_or_edit_that_is_taken_back_during_a_crash_leaves_no_trace() {
    let mut rig = Rig::start("changes of mind");
    rig.cast_scenarios(3);
    rig.record_baseline(&STAGES);
    rig.checks_history = false;
    for (from, to) in [(Stage::Deleted, Stage::Created), (Stage::Created, Stage::Edited)] {
        let all = rig.names();
        rig.enter(&all, from);
        rig.converge(&format!("{from:?}"), &all, &mut ());
        let first = if rig.scope.is_full { rig.scope.seed as usize % STRIDE } else { 0 };
        for round in rounds(&mut rig, &[to]).into_iter().skip(first).step_by(STRIDE) {
            let (label, names) = describe(&round);
            let label = format!("{label}, {to:?} and back");
            let mut crash = Crash::after(&rig, round, Some(from));
            rig.enter(&names, to);
            rig.converge(&label, &names, &mut crash);
            drop(crash);
            // These needed fewer writes this time.
            let through: Vec<_> = names.into_iter().filter(|name| rig.stage(name) == to).collect();
            if !through.is_empty() {
                rig.enter(&through, from);
                rig.converge(&label, &through, &mut ());
            }
        }
    }
    rig.assert_counted(CRASHES_WITH_TURN);
    rig.finish();
}
