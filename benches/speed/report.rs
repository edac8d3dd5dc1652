//! Printing figures, ratios and verdicts.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    /// The figure only explains others.
    None,
}

impl Target {
    fn verdict(self, value: f64) -> String {
        let (side, bound, is_met) = match self {
            Self::AtMost(bound) => ("at most", bound, value <= bound),
            Self::None => return String::new(),
        };
        format!("{side} {}: {}", Figure(bound), if is_met { "met" } else { "MISSED" })
    }
}

/// A number with three significant digits, or all those of its whole part.
struct Figure(f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.0.fract() == 0.0 { 0.0 } else { 2.0 - self.0.abs().log10().floor() };
        f.pad(&format!("{:.*}", decimals.clamp(0.0, 4.0) as usize, self.0))
    }
}

/// One figure of one run.
struct Line {
    title: String,
    name: String,
    ours: f64,
    theirs: Option<f64>,
    /// For their ratio, or with nothing to compare for ours.
    target: Target,
}

/// The current heading, and all lines so far.
static RECORD: Mutex<(String, Vec<Line>)> = Mutex::new((String::new(), Vec::new()));

pub fn heading(title: &str, [first, second]: [&str; 2]) {
    println!("\n{title}\n  {:<46}{first:>12}{second:>12}{:>8}  target", "", "ratio");
    RECORD.lock().0 = title.into();
}

/// Prints one figure of both sides. The target is for their ratio.
pub fn compare<T>(name: &str, (first, second): (&T, Option<&T>), figure: impl Fn(&T) -> f64, target: Target) {
    let theirs = second.map(&figure).filter(|it| *it != 0.0);
    record(name, figure(first), theirs, if theirs.is_some() { target } else { Target::None });
}

/// Prints a figure whose target is absolute.
pub fn judge(name: &str, value: f64, target: Target) {
    record(name, value, None, target);
}

fn record(name: &str, ours: f64, theirs: Option<f64>, target: Target) {
    let [other, ratio] =
        [theirs, theirs.map(|it| ours / it)].map(|it| it.map(|it| Figure(it).to_string()).unwrap_or_default());
    let verdict = target.verdict(ours / theirs.unwrap_or(1.0));
    println!("{}", format!("  {name:<46}{:>12}{other:>12}{ratio:>8}  {verdict}", Figure(ours)).trim_end());
    let (title, lines) = &mut *RECORD.lock();
    lines.push(Line { title: title.clone(), name: name.into(), ours, theirs, target });
}

/// Prints the median and range of each figure over all runs. A ratio is taken within each run.
pub fn summarise() {
    let (mut lines, mut title) = (std::mem::take(&mut RECORD.lock().1), String::new());
    while let Some(first) = lines.first() {
        let (key, target) = ((first.title.clone(), first.name.clone()), first.target);
        let runs = Vec::from_iter(lines.extract_if(.., |it| (&it.title, &it.name) == (&key.0, &key.1)));
        if std::mem::replace(&mut title, key.0) != title {
            println!("\n{title}: medians and ranges");
        }
        let columns: [fn(&Line) -> Option<f64>; 3] =
            [|it| Some(it.ours), |it| it.theirs, |it| Some(it.ours / it.theirs?)];
        let spreads = columns.map(|column| Spread::of(runs.iter().filter_map(column).collect()));
        let verdict = spreads[2].or(spreads[0]).map(|it| target.verdict(it.median)).unwrap_or_default();
        let [ours, theirs, ratio] = spreads.map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        println!("{}", format!("  {:<46}{ours:>26}{theirs:>26}{ratio:>26}  {verdict}", key.1).trim_end());
    }
}

#[derive(Clone, Copy, derive_more::Display)]
#[display("{} ({}-{})", Figure(*median), Figure(*least), Figure(*most))]
struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        Some(Self { least: *values.first()?, median: values[values.len() / 2], most: *values.last()? })
    }
}

/// At least one sample, in order.
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn new(mut samples: Vec<Duration>) -> Result<Self> {
        ensure!(!samples.is_empty(), "nothing was measured");
        samples.sort_unstable();
        Ok(Self(samples))
    }

    pub fn count(&self) -> f64 {
        self.0.len() as f64
    }

    /// The nearest-rank percentile, in milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }
}
