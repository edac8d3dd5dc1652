//! Two tenants write whatever their rights allow, with no webhook in the way, while an administrator grants and revokes.
//!
//! A history is a list of [`acts`], which [`moves`] makes up and a [`world`] carries out. At each rest, [`observed`] reads
//! what the proxies and the tailnet have, and the [`oracle`] judges that without the operator's policy code.

mod acts;
mod moves;
mod observed;
mod oracle;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use acts::Act;
use oracle::{Breach, Oracle, Reached};
use world::World;

/// How long the history of each kind of breach is shortened for.
const SHORTENING: Duration = Duration::from_secs(20);

/// A breach, and the acts up to the rest at which it showed.
struct Failure {
    breach: Breach,
    history: Vec<Act>,
}

/// What came of one history.
struct Outcome {
    /// The first breach of each rule. The history goes on after one, so that it hides no other.
    failures: BTreeMap<String, Failure>,
    reached: BTreeSet<Reached>,
}

fn play(history: &[Act]) -> Outcome {
    let mut world = World::new();
    let mut oracle = Oracle::default();
    let mut failures = BTreeMap::new();
    for (position, act) in history.iter().enumerate() {
        if *act != Act::Rest {
            oracle.note(act);
            world.carry_out(act);
            continue;
        }

        // A Pod takes its time to stop, and status must be true meanwhile.
        world.cluster.drain();
        let mut breaches = oracle::false_statuses(&observed::observe(&world));
        world.settle();
        breaches.extend(oracle.judge(observed::observe(&world)));
        for breach in breaches {
            let history = history[..=position].to_vec();
            failures.entry(breach.rule.clone()).or_insert(Failure { breach, history });
        }
    }
    Outcome { failures, reached: oracle.reached }
}

/// Leaves out ever shorter runs of acts, as long as the same rule is still broken.
fn shorten(failure: &mut Failure) {
    let deadline = Instant::now() + SHORTENING;
    let mut length = failure.history.len() / 2;
    while length > 0 {
        let mut start = 0;
        // The last act is the rest at which the breach shows.
        while start + length < failure.history.len() && Instant::now() < deadline {
            let mut shorter = failure.history.clone();
            shorter.drain(start..start + length);
            match play(&shorter).failures.remove(&failure.breach.rule) {
                Some(same) => *failure = same,
                None => start += length,
            }
        }
        length /= 2;
    }
}

fn describe(Failure { breach, history }: &Failure) -> String {
    let mut text = format!("{}\n  {}\n  after:\n", breach.rule, breach.details);
    for act in history {
        text += &format!("    {act}\n");
    }
    text
}

#[test]
fn no_tenant_gets_round_a_policy_or_harms_the_other() {
    let (mut random, cases) = super::property(24);
    let seed = random.get_seed();
    let mut reached = BTreeSet::new();
    let mut shortest: BTreeMap<String, Failure> = BTreeMap::new();
    for case in 0..cases {
        let outcome = play(&moves::history(case, &mut random));
        reached.extend(outcome.reached);
        for (rule, failure) in outcome.failures {
            println!("case {case}, act {}: {rule}: {}", failure.history.len(), failure.breach.details);
            if shortest.get(&rule).is_none_or(|known| failure.history.len() < known.history.len()) {
                shortest.insert(rule, failure);
            }
        }
    }

    let mut report = String::new();
    for failure in shortest.values_mut() {
        shorten(failure);
        report += &describe(failure);
    }
    assert!(shortest.is_empty(), "with TAILKEEPER_FAULTS_SEED={seed}, and starting from `Grants::initial`:\n{report}");
    assert_eq!(reached, BTreeSet::from(Reached::ALL), "the cases of seed {seed} are too tame");
}
