//! The command line.

mod connection;
mod credentials;
mod filter_headers;
mod logging;
mod orphans;
mod output;
mod plan;
mod refresh;
mod release;
mod run;
mod settings;
mod status;
mod target;

use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser};

/// Each thread keeps a heap of its own, so one per core would make memory grow with the size of the Node.
const MAX_THREADS: usize = 4;

/// A Tailscale operator for Kubernetes. Not affiliated with Tailscale Inc.
#[derive(Parser)]
#[command(name = "tailkeeper", version)]
pub(crate) enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Judge manifests as the admission webhook would, without a cluster
    Check(Box<tailkeeper_check::Args>),
    /// Show everything on the tailnet, and why any of it is unhealthy
    Status(Box<status::Args>),
    /// List what taking over this cluster would change, and change nothing
    Plan(Box<plan::Args>),
    /// Replace inherited Pod templates with tailkeeper's own, which restarts their Pods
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

pub fn main() -> ExitCode {
    let matches = Command::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable)).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let runtime = match tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return fail(&anyhow::Error::new(error).context("cannot start threads"), 2),
    };
    let code = runtime.block_on(async {
        match command {
            // On a worker, the queues hand out their passes without waking another thread for each.
            Command::Run(args) => finish(tokio::spawn(run::run(*args)).await.unwrap_or_else(|crash| Err(crash.into()))),
            // As for `plan`, 1 is then a finding and 2 a failure to look.
            Command::Status(args) if args.exit_code => {
                status::run(*args).await.map_or_else(|error| fail(&error, 2), |has_fault| u8::from(has_fault).into())
            }
            Command::Status(args) => finish(status::run(*args).await.map(drop)),
            Command::Plan(args) => {
                plan::run(*args).await.map_or_else(|error| fail(&error, 2), |changes| u8::from(changes).into())
            }
            Command::Refresh(args) => finish(refresh::run(*args).await),
            Command::Orphans(args) => finish(orphans::run(*args).await),
            Command::Release(args) => finish(release::run(*args).await),
            Command::FilterHeaders(args) => finish(filter_headers::run(args).await),
            Command::Completions { shell } => finish(completions(shell)),
            Command::Check(args) => tailkeeper_check::run(*args).await,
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

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tailkeeper", &mut script);
    Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
}

fn finish(result: anyhow::Result<()>) -> ExitCode {
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => fail(&error, 1),
        _ => ExitCode::SUCCESS,
    }
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::from(code)
}
