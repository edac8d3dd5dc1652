//! The command line.

mod connection;
mod logging;
mod run;
mod settings;

use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser};

/// A Tailscale operator for Kubernetes. Not affiliated with Tailscale Inc.
#[derive(Parser)]
#[command(name = "tailkeeper", version)]
enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Judge manifests as the admission webhook would, without a cluster
    Check(tailkeeper_check::Args),
}

pub fn main() -> ExitCode {
    let matches = Command::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable)).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return fail(&anyhow::Error::new(error).context("cannot start threads"), 2),
    };
    let code = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(*args).await.map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS),
            Command::Check(args) => tailkeeper_check::run(args).await,
        }
    });
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    code
}

/// Charts render an unset value as an empty variable.
fn ignore_empty_variable(arg: Arg) -> Arg {
    let is_empty = arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    if is_empty { arg.env(None) } else { arg }
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::from(code)
}
