//! The fleet against a tenth of it.

use anyhow::Result;

use crate::report::{Target, compare, heading};
use crate::workload::Workload;
use crate::{Bench, fleet};

/// What counts as flat, given the noise between two runs.
const FLAT: Target = Target::AtMost(1.25);

pub fn measure(bench: &Bench) -> Result<()> {
    heading("growth: ten times the objects", ["fleet", "a tenth"]);
    let whole = fleet::our_run(bench)?;
    let tenth = fleet::run(bench, &bench.ours, Workload::fleet(bench.scaled(fleet::GROUPS / 10)))?;
    let both = (whole, Some(&tenth));
    compare("CPU, s", both, |run| run.cpu_seconds, Target::AtMost(12.0));
    compare("API requests", both, |run| run.requests as f64, Target::AtMost(12.0));
    if let Some(reviews) = &whole.reviews {
        let both = (reviews, tenth.reviews.as_ref());
        compare("review latency, median, ms", both, |all| all.percentile(50), FLAT);
        compare("review latency, p99, ms", both, |all| all.percentile(99), Target::None);
    }
    Ok(())
}
