//! `tailkeeper orphans`: what is retained or was left behind, and its removal.

mod find;
mod orphan;
mod remove;

use std::sync::Arc;

use anyhow::{bail, ensure};

use super::connection::require_operator;
use super::context::{reconciler_context, writer_without_lease};
use super::credentials::CredentialArgs;
use super::installed::InstalledArgs;
use super::output::{Output, print_progress};
use super::setting_values::{SETTINGS_HELP, show_settings};
use crate::apply::Context;
use crate::base::{Mode, printable};
use crate::ingest::Coverage;
use find::find_orphans;
use orphan::{Orphan, Orphans, State};
use remove::remove_orphan;

#[derive(clap::Args)]
#[command(mut_args(show_settings(&["login-server", "proxy-tags"])), after_help = SETTINGS_HELP)]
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
    installed: InstalledArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let installed = args.installed.connect(Mode::ReadOnly).await?;
    let own_tailnet = args.credentials.client(&installed.settings.login_url)?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    let watches = connection.load(&cache, Coverage::Survey).await?;
    require_operator(&cache)?;
    tokio::spawn(watches.clone().run());
    let writer = writer_without_lease(connection.cluster.clone(), &cache);
    let context = reconciler_context(&connection.cluster, &cache, &writer, own_tailnet);

    let mut orphans = find_orphans(&context).await;
    if !args.names.is_empty() {
        keep_only_named(&mut orphans, &args.names)?;
    }
    args.output.print(&orphans)?;
    if !args.delete {
        return Ok(());
    }

    let deletable = select_deletable(orphans.items, &args.names);
    if deletable.is_empty() {
        return Ok(());
    }
    if !args.yes && !ask_to_delete(deletable.len()).await? {
        bail!("nothing was deleted; answer yes, or pass --yes");
    }
    // The answer may have taken long.
    watches.relist().await;
    delete_if_unchanged(&context, &deletable).await
}

/// Fails if one of the names is not an orphan's.
fn keep_only_named(orphans: &mut Orphans, names: &[String]) -> anyhow::Result<()> {
    for name in names {
        if orphans.items.iter().any(|orphan| orphan.name == *name) {
            continue;
        }
        if let Some(note) = orphans.notes.first() {
            bail!("cannot tell whether an orphan is called {name:?}: {}", printable(note));
        }
        bail!("no orphan is called {name:?}; run `tailkeeper orphans` to see what there is");
    }
    orphans.items.retain(|orphan| names.contains(&orphan.name));
    Ok(())
}

fn select_deletable(orphans: Vec<Orphan>, names: &[String]) -> Vec<Orphan> {
    let mut deletable = Vec::new();
    for orphan in orphans {
        match orphan.state {
            State::Unproven => {}
            // Somebody asked for it to be kept.
            State::Retained if !names.contains(&orphan.name) => {
                eprintln!("{} is retained; to delete it, give its name", printable(&orphan.name));
            }
            State::Retained | State::LeftBehind => deletable.push(orphan),
        }
    }
    deletable
}

/// Returns whether the user answers yes.
async fn ask_to_delete(count: usize) -> anyhow::Result<bool> {
    eprint!("\nDelete {count} of these for good, with their addresses and certificates? [y/N] ");
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?;
    let Some(line) = line else { return Ok(false) };
    let answer = line?.trim().to_ascii_lowercase();
    Ok(answer == "y" || answer == "yes")
}

/// Looks for orphans again, and deletes those that are still exactly as the user approved them.
async fn delete_if_unchanged(context: &Arc<Context>, approved: &[Orphan]) -> anyhow::Result<()> {
    let current = find_orphans(context).await.items;
    let total = approved.len();
    let mut remaining = total;
    for orphan in current.iter().filter(|orphan| approved.contains(orphan)) {
        match remove_orphan(context, orphan).await {
            Ok(removal) => {
                remaining -= 1;
                print_progress(&printable(&removal.describe(&orphan.name)));
            }
            Err(problem) => eprintln!("error: {}", printable(&format!("{}: {problem}", orphan.name))),
        }
    }
    ensure!(remaining == 0, "{remaining} of {total} are not deleted, as they failed or have changed; run this again");
    Ok(())
}
