//! `cargo demo`. It is a test target because Cargo then builds the binary first, and shares that build with the tests.

use clap::Parser;
use tailkeeper_sandbox::{Tool, demo};

/// Shows tailkeeper at work on a local cluster.
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Options {
    /// Keep the cluster up afterwards, until Ctrl-C, and print its kubeconfig
    #[arg(long)]
    keep: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let binary = env!("CARGO_BIN_EXE_tailkeeper");
    let demo = demo::run(binary.as_ref(), &mut std::io::stdout())?;
    if options.keep {
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG={}", demo.sandbox.kubeconfig().display());
        println!("  {} get proxygroups", Tool::Kubectl.locate()?.display());
        println!("  {binary} status");
        loop {
            std::thread::park();
        }
    }
    Ok(())
}
