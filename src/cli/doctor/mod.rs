//! `tailkeeper doctor`: checks what the operator depends on, and changes nothing.

mod answers;
mod cluster;
mod deadline;
mod features;
mod logins;
mod needs;
mod process;
mod report;
mod tags;
mod tailnet;

use anyhow::{Context, bail};
use tokio::runtime::Handle;

use super::credentials::CredentialArgs;
use super::installed::{Installed, InstalledArgs};
use super::output::Output;
use super::setting_values::show_settings;
use crate::base::{Mode, TailnetName, printable};
use crate::service::shutdown_on_signal;
use deadline::Deadline;
use needs::Needs;
use process::Process;
use report::{Check, Outcome, Report, Verdict};
use tailnet::Login;

#[derive(clap::Args)]
#[command(mut_args(show_settings(&["login-server", "proxy-tags"])))]
pub struct Args {
    /// Check only what is needed before installing
    #[arg(long)]
    pre: bool,
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    credentials: CredentialArgs,
    #[command(flatten)]
    installed: InstalledArgs,
}

/// Returns whether a check failed.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let deadline = Deadline::start(shutdown_on_signal()?);
    let checks = if args.pre {
        check_before_installation(args.credentials, args.installed, &deadline).await
    } else {
        check_installation(args.credentials, args.installed, &deadline).await
    };

    if deadline.is_interrupted() {
        warn_of_keys_left(checks.as_deref().unwrap_or_default());
        bail!("interrupted");
    }
    let report = Report::new(checks?);
    args.output.print(&report)?;
    let has_failures = report.count(Verdict::Failed) > 0;
    if !has_failures && report.count(Verdict::Passed) == 0 {
        bail!("no check was possible; give credentials or a cluster");
    }
    Ok(has_failures)
}

fn warn_of_keys_left(checks: &[Check]) {
    for Check { id, outcome, .. } in checks {
        if *id == tailnet::CLEANUP && outcome.result == Verdict::Failed {
            eprintln!("warning: {}", outcome.message);
        }
    }
}

async fn check_before_installation(
    credentials: CredentialArgs,
    InstalledArgs { connection, given }: InstalledArgs,
    deadline: &Deadline,
) -> anyhow::Result<Vec<Check>> {
    let settings = given.parse()?.into_settings(Mode::ReadOnly);
    let login = match credentials.client(&settings.login_url)? {
        Some(client) => Login::Client(client),
        None => Login::Unavailable(Outcome::not_possible(logins::GIVE_CREDENTIALS)),
    };
    let needs = Needs::before_installation(&settings.default_tags);

    let check_cluster = async {
        let connection = connect(deadline, async move { connection.connect().await }).await;
        cluster::check_before_installation(connection, &settings.namespace, deadline).await
    };
    let (mut checks, of_tailnet) =
        tokio::join!(check_cluster, tailnet::check(TailnetName::OWN, login, needs, deadline));
    checks.extend(of_tailnet);
    Ok(checks)
}

async fn check_installation(
    credentials: CredentialArgs,
    args: InstalledArgs,
    deadline: &Deadline,
) -> anyhow::Result<Vec<Check>> {
    let given = args.given.clone();
    let installed = connect(deadline, async move { args.connect(Mode::ReadOnly).await }).await?;
    let process = find_process(&installed)?;
    let own = credentials.client(&installed.settings.login_url)?;

    let (mut checks, of_tailnets) = tokio::join!(
        cluster::check_installation(&installed, &process, deadline),
        logins::check_tailnets(&installed, &process, &given, own, deadline),
    );
    checks.extend(of_tailnets);
    Ok(checks)
}

/// Connects on a thread of its own, since a kubeconfig's credential plugin blocks the thread that runs it.
async fn connect<T: Send + 'static>(
    deadline: &Deadline,
    connecting: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> anyhow::Result<T> {
    let runtime = Handle::current();
    let connected = deadline.wait(tokio::task::spawn_blocking(move || runtime.block_on(connecting))).await;
    connected.context("the cluster did not answer in time; see whether kubectl reaches it")??
}

fn find_process(installed: &Installed) -> anyhow::Result<Process<'_>> {
    let namespace = &installed.settings.namespace;
    match &installed.deployment {
        Ok(Some(deployment)) => Process::of(deployment).context("the operator's Deployment has no container to read"),
        Ok(None) => bail!("no operator is installed for namespace {namespace}; name another with -n, or add --pre"),
        Err(error) => bail!("cannot look for the operator's Deployment: {}", printable(&error.to_string())),
    }
}
