//! The command line.

mod check;
mod connection;
mod context;
mod credentials;
mod deployment;
mod doctor;
mod filter_headers;
mod installed;
mod leader;
mod logging;
mod orphans;
mod output;
mod plan;
mod refresh;
mod release;
mod run;
mod setting_values;
mod settings;
mod status;
mod target;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Runtime;

/// Each thread keeps a heap of its own, so one per core would make memory grow with the size of the Node.
const MAX_THREADS: usize = 4;

const EXIT_FAILED: u8 = 1;
/// `plan` found changes, a check of `doctor` failed, or `status --exit-code` found something that is not Ready.
const EXIT_HAS_FINDINGS: u8 = 1;
/// The command failed before it could tell whether there are findings.
const EXIT_CANNOT_CHECK: u8 = 2;

/// A Tailscale operator for Kubernetes. Not affiliated with Tailscale Inc.
#[derive(Parser)]
#[command(name = "tailkeeper", version = tailkeeper_api::VERSION)]
pub(crate) enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Judge manifests as the admission webhook would, without a cluster
    Check(Box<check::Args>),
    /// Show everything on the tailnet, and why any of it is unhealthy
    Status(Box<status::Args>),
    /// Check the credentials, the tailnet, the cluster and the installation, and say how to fix each fault
    Doctor(Box<doctor::Args>),
    /// List what taking over this cluster would change, and change nothing
    Plan(Box<plan::Args>),
    /// Update proxies that run an older Pod template, such as the official operator's, which restarts their Pods
    Refresh(Box<refresh::Args>),
    /// List what is retained or was left behind, on the tailnet and in the cluster, or delete it
    Orphans(Box<orphans::Args>),
    /// Remove the operator's finalizers from every object, after it has been stopped for good
    Release(Box<release::Args>),
    #[command(hide = true)]
    FilterHeaders(filter_headers::Args),
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

/// Parses the process's arguments, and runs the command that they name.
pub fn main() -> ExitCode {
    let command = parse_arguments();
    let runtime = match start_runtime() {
        Ok(runtime) => runtime,
        Err(error) => return fail(&error, EXIT_CANNOT_CHECK),
    };
    let code = runtime.block_on(execute(command));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    code
}

fn parse_arguments() -> Command {
    let parser = Command::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable));
    Command::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit())
}

/// Charts render an unset value as an empty variable.
fn ignore_empty_variable(arg: Arg) -> Arg {
    let value = arg.get_env().and_then(std::env::var_os);
    if value.is_some_and(|value| value.is_empty()) { arg.env(None) } else { arg }
}

fn start_runtime() -> anyhow::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_THREADS))
        .enable_all()
        .build()
        .context("cannot start threads")
}

async fn execute(command: Command) -> ExitCode {
    match command {
        Command::Run(args) => exit_code(run_on_worker_thread(*args).await),
        Command::Status(args) if args.exit_code => exit_code_of_check(status::run(*args).await),
        Command::Status(args) => exit_code(status::run(*args).await),
        Command::Doctor(args) => exit_code_of_check(Box::pin(doctor::run(*args)).await),
        Command::Plan(args) => exit_code_of_check(plan::run(*args).await),
        Command::Refresh(args) => exit_code(refresh::run(*args).await),
        Command::Orphans(args) => exit_code(orphans::run(*args).await),
        Command::Release(args) => exit_code(release::run(*args).await),
        Command::FilterHeaders(args) => exit_code(filter_headers::run(args).await),
        Command::Completions { shell } => exit_code(print_completions(shell)),
        Command::Check(args) => check::run(*args).await,
    }
}

/// On a worker thread, the queues hand out their passes without waking another thread for each.
async fn run_on_worker_thread(args: run::Args) -> anyhow::Result<()> {
    tokio::spawn(run::run(args)).await?
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tailkeeper", &mut script);
    io::stdout().write_all(&script)?;
    Ok(())
}

/// The exit code of a command that either succeeds or fails.
fn exit_code<T>(result: anyhow::Result<T>) -> ExitCode {
    match result {
        Ok(_) => ExitCode::SUCCESS,
        // The reader, such as `head`, has seen all that it wants.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => fail(&error, EXIT_FAILED),
    }
}

/// The exit code of a command that, like `diff`, tells findings from failure.
fn exit_code_of_check(has_findings: anyhow::Result<bool>) -> ExitCode {
    match has_findings {
        Ok(false) => ExitCode::SUCCESS,
        Ok(true) => ExitCode::from(EXIT_HAS_FINDINGS),
        Err(error) => fail(&error, EXIT_CANNOT_CHECK),
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::from(code)
}
