//! `tailkeeper release`: takes the operator's finalizers off everything, so that nothing waits for it once it is gone.

use std::io::Write;
use std::sync::Arc;

use anyhow::bail;
use serde_json::json;

use super::connection::ConnectionArgs;
use super::settings::SettingsArgs;
use crate::cache::{Cache, Coverage, Object};
use crate::cluster::{Cluster, Kind, Part};
use crate::labels::{CHILD_FINALIZERS, PARENT_FINALIZERS};
use crate::lease;
use crate::ledger::Ledger;
use crate::settings::Vantage;
use crate::writer::{Setback, Writer};

#[derive(clap::Args)]
pub struct Args {
    /// List the finalizers, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let cache = Cache::new(args.settings.into_settings(Vantage::Onlooking));
    let connection = args.connection.connect().await?;
    connection.load(&cache, Coverage::Finalizers).await?;
    if !args.dry_run {
        refuse_while_running(&connection.cluster, &cache.settings.namespace).await?;
    }
    let kinds = Kind::CUSTOM.into_iter().chain([Kind::Service, Kind::Ingress, Kind::Secret]);
    let held: Vec<Arc<Object>> = cache.read(|view| {
        kinds
            .flat_map(|kind| view.objects(kind))
            .filter(|object| object.meta.finalizers.iter().any(|f| is_ours(f)))
            .cloned()
            .collect()
    });
    let (writer, mut out) = (Writer::new(connection.cluster, cache, || true), std::io::stdout());
    let (verb, mut failures) = (if args.dry_run { "would release" } else { "released" }, 0);
    for object in &held {
        if !args.dry_run
            && let Err(error) = release(&writer, object).await
        {
            eprintln!("error: {}", super::printable(&error.to_string()));
            failures += 1;
            continue;
        }
        let devices = writer
            .cache
            .read(|view| Ledger::of(view, object))
            .into_iter()
            .flat_map(|ledger| ledger.devices.into_values());
        let devices: Vec<String> = devices.map(|device| device.id.to_string()).collect();
        let note = if devices.is_empty() {
            String::new()
        } else {
            format!("; its devices stay on the tailnet: {}", devices.join(", "))
        };
        // A reader that leaves early, such as `head`, must not stop the work halfway.
        writeln!(out, "{verb} {object:?}{}", super::printable(&note)).ok();
    }
    if failures > 0 {
        bail!(
            "{failures} of {} objects keep their finalizers; run this again once the errors above are fixed",
            held.len()
        );
    }
    if held.is_empty() {
        writeln!(out, "No object has a finalizer of the operator.")?;
    }
    Ok(())
}

fn is_ours(finalizer: &str) -> bool {
    PARENT_FINALIZERS.contains(&finalizer) || CHILD_FINALIZERS.contains(&finalizer)
}

async fn refuse_while_running(cluster: &Cluster, namespace: &str) -> anyhow::Result<()> {
    match lease::live_holder(cluster.client(), namespace).await? {
        Some(holder) => bail!(
            "tailkeeper is running as {holder:?} and would put the finalizers back. Stop it first: \
             kubectl -n {namespace} scale deployment tailkeeper --replicas=0"
        ),
        None => Ok(()),
    }
}

async fn release(writer: &Writer, object: &Object) -> anyhow::Result<()> {
    for _ in 0..5 {
        let Some(current) = writer.cache.read(|view| view.object(object.kind, &object.name()).cloned()) else {
            return Ok(());
        };
        let kept: Vec<_> = current.meta.finalizers.iter().filter(|finalizer| !is_ours(finalizer)).collect();
        match writer.patch(&current, Part::Main, json!({ "metadata": { "finalizers": kept } })).await {
            Ok(_) => return Ok(()),
            Err(Setback::Stale) => {}
            Err(Setback::Failed { problem, .. }) => return Err(problem.into()),
        }
    }
    bail!("{object:?} keeps changing")
}
