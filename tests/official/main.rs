//! `cargo compare`: tailkeeper against Tailscale's own programs. docs/contributing/comparison.md says what it needs.

#[path = "../e2e/harness/mod.rs"]
pub mod harness;
#[path = "../e2e/populated_cluster/mod.rs"]
pub mod populated_cluster;

mod comparison;
#[path = "../e2e/migration/guide.rs"]
mod guide;
mod migration;
mod proxy;

use clap::{Parser, ValueEnum};
use populated_cluster::Scenario;
use tailkeeper_sandbox::Official;

/// Compares tailkeeper with the official operator in TAILKEEPER_OFFICIAL_BIN and TAILKEEPER_OFFICIAL_DEPLOY, in a
/// network namespace that holds only loopback.
#[derive(Parser)]
#[command(bin_name = "cargo compare")]
struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// Store our output for the variations, if it equals the official operator's, for the default tests
    #[arg(long)]
    update_snapshot: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Compare, take over and hand back every manifest of examples/
    Examples,
    /// The same for every kind under ProxyClass variations
    Variations,
    /// Boot the real containerboot from our Secrets and Roles, beside the simulated one
    Proxy,
    /// Run the Helm steps of docs/migrating.md
    Migration,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let official = Official::enter_from_env()?;
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Examples => comparison::run(&official, &Scenario::examples(), false)?,
            Part::Variations => comparison::run(&official, &Scenario::variations(), options.update_snapshot)?,
            Part::Proxy => proxy::run(&official)?,
            Part::Migration => migration::run(&official)?,
        }
    }
    Ok(())
}
