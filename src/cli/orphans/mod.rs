//! `tailkeeper orphans`: what is retained or was left behind, and its removal.

mod find;
mod remove;

use std::io::Write;
use std::sync::Arc;

use anyhow::{bail, ensure};
use tailkeeper_engine::Writer;

use super::connection::{ConnectionArgs, require_operator};
use super::credentials::CredentialArgs;
use super::output::Output;
use super::settings::SettingsArgs;
use crate::apply::Context;
use crate::base::{Mode, printable};
use crate::ingest::Coverage;
use crate::reconciler::Executor;
use crate::tailnet::Clients;
use find::{Orphan, Orphans, State};

#[derive(clap::Args)]
pub struct Args {
    /// Only those with these names, such as `svc:web` or `web`
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Delete those that are proved to be this installation's, after asking. What is retained must be named
    #[arg(long, conflicts_with = "output")]
    delete: bool,
    /// Do not ask
    #[arg(long, requires = "delete")]
    yes: bool,
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    credentials: CredentialArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.settings.into_settings(Mode::ReadOnly);
    let own = args.credentials.client(&settings.login_url)?;
    let connection = args.connection.connect().await?;
    let cache = connection.cache(settings).await;
    let watches = connection.load(&cache, Coverage::Survey).await?;
    require_operator(&cache)?;
    tokio::spawn(watches.clone().run());
    let clients = Clients::new(own, connection.cluster.clone(), &cache.settings, std::sync::Arc::new(|_, _| {}));
    let writer = Writer::new(connection.cluster, cache.engine.clone(), || true);
    let context = Executor::new(&cache, crate::kinds::ALL, &writer, clients, Default::default()).context.clone();

    let mut found = Orphans::find(&context).await;
    if let Some(unknown) = args.names.iter().find(|name| found.items.iter().all(|it| it.name != **name)) {
        bail!("no orphan is called {unknown:?}; run `tailkeeper orphans` to see what there is");
    }
    found.items.retain(|it| args.names.is_empty() || args.names.contains(&it.name));
    args.output.print(&found)?;

    found.items.retain(|it| it.state != State::Unproven);
    // Somebody asked for these to be kept.
    if args.delete && args.names.is_empty() {
        for retained in found.items.extract_if(.., |it| it.state == State::Retained) {
            eprintln!("{} is retained; to delete it, give its name", printable(&retained.name));
        }
    }
    if !args.delete || found.items.is_empty() {
        return Ok(());
    }
    ensure!(args.yes || agrees(found.items.len()).await?, "nothing was deleted; answer yes, or pass --yes");
    // The answer may have taken long.
    watches.relist().await;
    let mut current = Orphans::find(&context).await.items;
    current.retain(|orphan| found.items.contains(orphan));
    delete(&context, &current, found.items.len()).await
}

async fn agrees(count: usize) -> anyhow::Result<bool> {
    eprint!("\nDelete {count} of these for good, with their addresses and certificates? [y/N] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str())))
}

async fn delete(context: &Arc<Context>, orphans: &[Orphan], asked: usize) -> anyhow::Result<()> {
    let mut left = asked;
    for orphan in orphans {
        match remove::remove(context, orphan).await {
            // A reader that leaves early, such as `head`, must not stop the work halfway.
            Ok(()) => (left, _) = (left - 1, writeln!(std::io::stdout(), "deleted {}", printable(&orphan.name))),
            Err(problem) => eprintln!("error: {}", printable(&format!("{}: {problem}", orphan.name))),
        }
    }
    ensure!(left == 0, "{left} of {asked} are not deleted, as they failed or have changed; run this again");
    Ok(())
}
