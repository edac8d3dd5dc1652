//! One run of one scenario: what it applied, and what it measured.

use std::{collections::BTreeMap, ops::Deref, time::Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailkeeper_sandbox::{ObjectExt, lab::Lab};

use crate::{
    Options,
    catalogue::{Need, Scenario},
};

#[derive(Serialize, Deserialize)]
pub enum Figure {
    /// The seconds that each round took.
    Delays(Vec<f64>),
    /// The requests that each round lost, of so many in all.
    Losses { lost: Vec<usize>, sent: usize },
}

/// By scenario: what it measured, each figure with its subject, or `None` if it failed.
pub type Results = BTreeMap<String, Option<Vec<(String, Figure)>>>;

pub struct Trial<'a> {
    lab: &'a Lab,
    /// The scenario's name, which its objects take so that it meets no other's.
    pub name: &'static str,
    pub rounds: usize,
    applied: Mutex<Vec<Value>>,
    figures: Mutex<Vec<(String, Figure)>>,
}

impl Deref for Trial<'_> {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        self.lab
    }
}

impl Trial<'_> {
    pub fn apply(&self, object: &Value) -> Result<Value> {
        let applied = self.cluster.apply(object).with_context(|| format!("apply {}", object.name()))?.object;
        self.applied.lock().push(applied.clone());
        Ok(applied)
    }

    pub fn wait(&self, kind: &str, name: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let found = self.cluster.wait(kind, name, &mut |object| object.is_some_and(&test));
        Ok(found.with_context(|| format!("wait for {kind} {name}"))?.unwrap_or_default())
    }

    pub fn wait_true(&self, kind: &str, name: &str, condition: &str) -> Result<Value> {
        self.wait(kind, name, |object| object.condition(condition)["status"] == "True")
    }

    /// The tailnet name of this scenario's device or Tailscale Service.
    pub fn domain(&self) -> String {
        format!("{}.{}", self.name, self.suffix())
    }

    pub fn record(&self, subject: &str, figure: Figure) {
        self.figures.lock().push((subject.to_owned(), figure));
    }

    pub fn say(&self, text: &str) {
        println!("{:<10}  {:<20}  {}", self.setup.name(), self.name, text.trim_end().replace('\n', "\n    "));
    }

    /// Leaves all that has been applied, as when no operator runs that could let it go.
    pub fn abandon(&self) {
        self.applied.lock().clear();
    }

    /// Deletes what was applied, last first, and waits for the operator to let each go.
    fn clean_up(&self) -> Result<()> {
        for object in self.applied.lock().iter().rev() {
            let (kind, name) = (object["kind"].text(), object.key());
            self.cluster.delete(kind, &name)?;
            self.cluster.wait(kind, &name, &mut |it| it.is_none()).with_context(|| format!("delete {kind} {name}"))?;
        }
        Ok(())
    }
}

pub fn run_all(lab: &Lab, scenarios: &[&Scenario], options: &Options) -> Results {
    let results = Mutex::new(Results::new());
    let run = |scenario: &Scenario| {
        let (applied, figures, started) = (Mutex::default(), Mutex::default(), Instant::now());
        let trial = Trial { lab, name: scenario.name, rounds: options.rounds.get(), applied, figures };
        let ending = (scenario.run)(&trial).and_then(|()| if options.keep { Ok(()) } else { trial.clean_up() });
        match &ending {
            Ok(()) => trial.say(&format!("done in {:.0?}", started.elapsed())),
            Err(error) => trial.say(&format!("FAILED: {error:#}\n{}", lab.diagnostics())),
        }
        results.lock().insert(scenario.name.to_owned(), ending.ok().map(|()| trial.figures.into_inner()));
    };
    let (alone, together): (Vec<_>, Vec<_>) = scenarios.iter().copied().partition(|it| it.needs.contains(&Need::Alone));
    let queue = Mutex::new(together.into_iter());
    std::thread::scope(|threads| {
        for _ in 0..options.jobs.get() {
            threads.spawn(|| std::iter::from_fn(|| queue.lock().next()).for_each(run));
        }
    });
    alone.into_iter().for_each(run);
    results.into_inner()
}
