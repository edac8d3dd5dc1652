//! Holds disturbed runs to the end state of an undisturbed one. docs/contributing/sweep.md explains the method.
//!
//! The suite runs a seeded sample, and `cargo sweep` runs the same tests in full.

mod api;
mod children;
mod crashes;
mod found;
mod isolation;
mod limits;
mod neighbours;
mod properties;
mod restores;
mod rig;
mod scenarios;
mod snapshot;
mod status_writes;

use std::env;

const DEFAULT_SEED: u64 = 1;

/// How much of the sweep runs, and which part of it.
pub struct Scope {
    pub is_full: bool,
    pub seed: u64,
    pub random: fastrand::Rng,
}

impl Scope {
    /// Each test has a random sequence of its own, so that together they sample more.
    fn of(test: &str) -> Self {
        let seed = env::var("TAILKEEPER_FAULTS_SEED")
            .map_or(DEFAULT_SEED, |seed| seed.parse().expect("TAILKEEPER_FAULTS_SEED is a whole number"));
        let is_full = env::var("TAILKEEPER_FAULTS").is_ok_and(|scope| scope == "full");
        println!("{test}: {} with TAILKEEPER_FAULTS_SEED={seed}", if is_full { "in full" } else { "a sample" });
        let salted = test.bytes().fold(seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        Self { is_full, seed, random: fastrand::Rng::with_seed(salted) }
    }

    /// All of them in the full sweep, or else this many.
    fn pick<T>(&mut self, count: usize, all: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut all = Vec::from_iter(all);
        if !self.is_full {
            self.random.shuffle(&mut all);
            all.truncate(count);
        }
        all
    }
}
