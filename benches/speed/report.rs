//! Printing figures, ratios and verdicts.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The figure only explains others.
    None,
}

impl Target {
    fn verdict(self, value: f64) -> String {
        let (side, bound, is_met) = match self {
            Self::AtLeast(bound) => ("at least", bound, value >= bound),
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

pub fn heading(title: &str, [first, second]: [&str; 2]) {
    println!("\n{title}\n  {:<46}{first:>12}{second:>12}{:>8}  target", "", "ratio");
}

/// Prints one figure of both sides. The target is for their ratio.
pub fn compare<T>(name: &str, (first, second): (&T, Option<&T>), figure: impl Fn(&T) -> f64, target: Target) {
    let first = figure(first);
    let rest = match second.map(figure) {
        None => format!("{:>12}", "-"),
        Some(0.0) => format!("{:>12}", 0),
        Some(second) => {
            format!("{:>12}{:>8}  {}", Figure(second), Figure(first / second), target.verdict(first / second))
        }
    };
    println!("  {name:<46}{:>12}{}", Figure(first), rest.trim_end());
}

/// Prints a figure whose target is absolute.
pub fn judge(name: &str, value: f64, target: Target) {
    println!("{}", format!("  {name:<46}{:>12}{:20}  {}", Figure(value), "", target.verdict(value)).trim_end());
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
