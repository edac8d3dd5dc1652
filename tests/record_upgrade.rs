//! `cargo record-upgrade`: stores what a release leaves behind, for the upgrade test. See docs/contributing/sweep.md.

#[path = "e2e/upgrade/fixture.rs"]
pub mod fixture;
#[path = "e2e/harness/mod.rs"]
pub mod harness;
#[path = "e2e/populated_cluster/mod.rs"]
pub mod populated_cluster;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::ensure;
use clap::Parser;
use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt, OperatorSpec, Sandbox, patience};

use fixture::{FOLDER, Fixture, WAITING, stored_objects};
use populated_cluster::{PopulatedCluster, Scenario};

/// Runs a tailkeeper binary on tests/e2e/upgrade/objects.yaml, and writes what it stored to tests/e2e/upgrade/stored.
#[derive(Parser)]
#[command(bin_name = "cargo record-upgrade")]
struct Options {
    /// The tailkeeper binary of the release
    binary: PathBuf,
    /// The fixture's name, such as format-2
    name: String,
    /// Run it in a namespace of its own, as with proxyConfig.hardened
    #[arg(long)]
    hardened: bool,
}

fn main() -> anyhow::Result<()> {
    let Options { binary, name, hardened } = Options::parse();
    let (binary, file) = (binary.canonicalize()?, Path::new(FOLDER).join(format!("{name}.jsonl")));
    ensure!(!file.exists(), "{} exists, and what a release stored does not change", file.display());

    let scenario = if hardened { Scenario::upgrade_hardened() } else { Scenario::upgrade() };
    let w = Scenario::world(Sandbox::builder());
    scenario.install(&w);
    let installed = stored_objects(&w).iter().map(|object| object.uid().to_owned()).collect();
    let operator = w.add_operator(&scenario.configure(OperatorSpec::new(&binary)));
    let _held = w.kubelet().hold(&format!("{WAITING}-0"), Hold::Login);
    let spec = json!({"type": "ingress", "replicas": 1});
    w.apply_json(&json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": WAITING}, "spec": spec}));
    let cluster = PopulatedCluster::begin(&w, &scenario);
    cluster.wait_until_working();

    // Not every release shows its queues, but each can say whether it has more to write.
    let (deadline, is_done) = (Instant::now() + patience(), |plan: Value| plan["writes"] == json!([]));
    while !is_done(cluster.plan(&binary)) {
        ensure!(Instant::now() < deadline, "the operator has more to do: {:#}", cluster.plan(&binary));
    }
    operator.stop()?;
    let fixture = Fixture::take(&cluster, &installed);
    fixture.write(&file)?;
    println!("wrote {} objects to {}", fixture.objects.len(), file.display());
    Ok(())
}
