//! The summary, with each figure against its target.

use std::collections::BTreeMap;

use tailkeeper_sandbox::lab::Setup;

use crate::{
    catalogue::{SCENARIOS, Target},
    trial::{Figure, Results},
};

/// Tells whether every scenario ran and tailkeeper met every target.
pub fn print(results: &BTreeMap<Setup, Results>) -> bool {
    let mut passed = true;
    println!();
    for scenario in SCENARIOS {
        let official = results.get(&Setup::Official).and_then(|all| all.get(scenario.name)?.as_ref());
        for (setup, ending) in results.iter().filter_map(|(setup, all)| Some((setup, all.get(scenario.name)?))) {
            let row = |verdict: &str, detail: &str| {
                println!(
                    "{}",
                    format!("{:<18}  {:<10}  {verdict:<6}  {detail}", scenario.name, setup.name()).trim_end()
                );
            };
            match (ending, scenario.target) {
                (None, _) => {
                    passed = false;
                    row("FAILED", "");
                }
                (Some(_), None) => row("ok", ""),
                (Some(figures), Some(target)) => {
                    for (subject, figure) in figures {
                        let measured = format!("{subject}: {}", describe(figure));
                        if *setup == Setup::Official {
                            row("", &measured);
                            continue;
                        }
                        let theirs = official.and_then(|all| all.iter().find(|(other, _)| other == subject));
                        let (is_met, wanted) = judge(target, figure, theirs.map(|(_, figure)| figure));
                        passed &= is_met;
                        row(if is_met { "met" } else { "MISSED" }, &format!("{measured}; target: {wanted}"));
                    }
                }
            }
        }
    }
    passed
}

fn describe(figure: &Figure) -> String {
    match figure {
        Figure::Delays(seconds) => {
            let sorted = sorted(seconds);
            let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
            format!("median {:.1} s of {} ({least:.1} to {most:.1})", median(seconds), seconds.len())
        }
        Figure::Losses { lost, sent } => {
            let (total, rounds) = (lost.iter().sum::<usize>(), lost.iter().filter(|count| **count > 0).count());
            format!("lost {total} of {sent} requests, in {rounds} of {} rounds", lost.len())
        }
    }
}

fn judge(target: Target, figure: &Figure, official: Option<&Figure>) -> (bool, String) {
    match (target, figure, official) {
        (Target::Within(limit), Figure::Delays(ours), _) => (median(ours) < limit, format!("under {limit} s")),
        (Target::NearlyAllWithin(limit), Figure::Delays(ours), _) => {
            let p99 = sorted(ours)[(ours.len() * 99).div_ceil(100) - 1];
            (p99 < limit, format!("p99 under {limit} s; it is {p99:.2} s"))
        }
        (Target::WithinAndTenfold(limit), Figure::Delays(ours), Some(Figure::Delays(theirs))) => {
            let tenth = median(theirs) / 10.0;
            let wanted = format!("under {limit} s, and at most a tenth of the official median ({tenth:.1} s)");
            (median(ours) < limit && median(ours) <= tenth, wanted)
        }
        (Target::NothingLost, Figure::Losses { lost, .. }, _) => (lost.iter().all(|it| *it == 0), "none".to_owned()),
        (Target::NothingLostWithRetry, Figure::Losses { lost, .. }, _) => {
            (lost.iter().all(|it| *it == 0), "none, for a client that retries once".to_owned())
        }
        (Target::WithinAndTenfold(limit), Figure::Delays(ours), None) => {
            (median(ours) < limit, format!("under {limit} s; there is no official figure to compare with"))
        }
        _ => unreachable!("a measurement records the kind of figure that its target names"),
    }
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
