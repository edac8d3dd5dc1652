//! `tailkeeper doctor`: checks what the operator depends on, and changes nothing.

mod logins;
mod process;

use anyhow::{Context, bail};
use tokio::runtime::Handle;

use super::credentials::CredentialArgs;
use super::installed::{Installed, InstalledArgs};
use super::leader::Leader;
use super::output::Output;
use super::setting_values::show_settings;
use crate::base::{Mode, TailnetName, printable};
use crate::doctor::cluster;
use crate::doctor::deadline::{CallError, Deadline};
use crate::doctor::needs::Needs;
use crate::doctor::report::{Check, Outcome, Report, Verdict};
use crate::doctor::tailnet::{self, Login};
use crate::service::shutdown_on_signal;
use process::Process;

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
        cluster::check_before_installation(
            connection.map(|connection| connection.cluster),
            &settings.namespace,
            deadline,
        )
        .await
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
    let operator = process.operator();

    let (leader, of_cluster, of_tailnets) = tokio::join!(
        check_leader(&installed, &process, deadline),
        cluster::check_installation(&installed.connection.cluster, &installed.settings, &operator, deadline),
        logins::check_tailnets(&installed, &process, &given, own, deadline),
    );
    let mut checks = vec![Check::new("leader", leader)];
    checks.extend(of_cluster);
    checks.extend(of_tailnets);
    Ok(checks)
}

async fn check_leader(installed: &Installed, process: &Process<'_>, deadline: &Deadline) -> Outcome {
    let deployment = process.deployment;
    if !deployment.runs_controllers {
        return Outcome::not_possible("this installation runs only the webhook, which needs no leader");
    }
    let (namespace, name) = (&deployment.namespace, &deployment.name);
    match deadline.wait(installed.leader()).await {
        Some(Leader::Running(holder)) => Outcome::passed(format_args!("{holder} holds the Lease")),
        Some(Leader::Nobody) if deployment.desired_replicas() == 0 => Outcome::failed(
            format_args!("no operator leads, as Deployment {namespace}/{name} is scaled to 0"),
            "scale it up",
        ),
        Some(Leader::Nobody) => Outcome::failed(
            format_args!(
                "no operator leads; {} of the {} replicas of Deployment {namespace}/{name} are ready",
                deployment.ready_replicas(),
                deployment.desired_replicas()
            ),
            format_args!("see why with `kubectl -n {namespace} logs deployment/{name}`"),
        ),
        Some(Leader::Unknown(reason)) => Outcome::not_possible(reason),
        None => CallError::TimedOut.into(),
    }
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
        Err(error) => bail!(
            "cannot look for the operator's Deployment: {}; check your kubeconfig, and that you may read Deployments",
            printable(&error.to_string())
        ),
    }
}
