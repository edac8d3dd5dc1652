//! `tailkeeper release`: takes off the operator's finalizers and rollout pauses, so that nothing waits for it once it is gone.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::bail;
use serde_json::json;
use tailkeeper_engine::{Cluster, WriteError, Writer, lease};
use tailkeeper_engine::{Object, Part};

use super::connection::ConnectionArgs;
use super::settings::SettingsArgs;
use crate::apply::Step;
use crate::base::{Cause, Mode, Problem, Settings, printable, problem};
use crate::cache::{Cache, ObjectExt};
use crate::ingest::Coverage;
use crate::kinds::{self, rollout};
use crate::records::registration::Registration;
use crate::records::{DeviceRecord, failure, health, parent};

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
    let connection = args.connection.connect().await?;
    let cache = connection.cache(args.settings.into_settings(Mode::ReadOnly)).await;
    connection.load(&cache, Coverage::Finalizers).await?;
    if !args.dry_run {
        refuse_while_running(&connection.cluster, &cache.settings).await?;
    }
    let watched = Coverage::Finalizers.watches(&cache.settings, kinds::ALL);
    let mut held: Vec<Arc<Object>> = cache.read(|view| {
        let objects = watched.iter().flat_map(|watch| view.objects(watch.kind));
        let is_held = |it: &Object| {
            it.meta.finalizers.iter().any(|it| is_ours(it))
                || rollout::is_paused(it)
                || it.meta.annotation(health::HEALTH).is_some()
        };
        objects.filter(|object| is_held(object)).cloned().collect()
    });
    held.sort_by_key(|object| (object.kind.is_namespaced, object.devices().is_none()));
    let (writer, mut out) = (Writer::new(connection.cluster, cache.engine.clone(), || true), std::io::stdout());
    let (verb, mut failures) = (if args.dry_run { "would release" } else { "released" }, 0);
    for object in &held {
        if !args.dry_run
            && let Err(error) = release(&cache, &writer, object).await
        {
            eprintln!("error: {}", printable(&error.to_string()));
            failures += 1;
            continue;
        }
        let devices =
            cache.read(|view| DeviceRecord::of(view, object)).map(|record| record.devices).unwrap_or_default();
        let devices: Vec<String> = devices.values().map(|device| device.id.to_string()).collect();
        let note = if devices.is_empty() {
            String::new()
        } else {
            format!("; its devices stay on the tailnet: {}", devices.join(", "))
        };
        // A reader that leaves early, such as `head`, must not stop the work halfway.
        writeln!(out, "{verb} {object:?}{}", printable(&note)).ok();
    }
    if !args.dry_run {
        forget_parents(&cache, &writer).await?;
    }
    if failures > 0 {
        bail!("{failures} of {} objects are not released; run this again once the errors above are fixed", held.len());
    }
    if held.is_empty() {
        writeln!(out, "No object has a finalizer of the operator.")?;
    }
    Ok(())
}

/// Takes away the records by which a later operator would finish the deletion of a released object.
async fn forget_parents(cache: &Cache, writer: &Writer) -> anyhow::Result<()> {
    let forget = |object: &Arc<Object>| match Registration::read(object) {
        Some(registration) => registration.holder.uid.is_some().then(|| Step::Delete(object.clone())),
        None => object
            .owner()
            .and(object.meta.annotation(parent::ANNOTATION))
            .map(|_| Step::Annotate(object.clone(), json!({ parent::ANNOTATION: null }))),
    };
    for step in cache.read(|view| Vec::from_iter(view.everything().filter_map(forget))) {
        writer.take(step).await.map_err(|error| problem!(WriteFailed, "{error}; run this again"))?;
    }
    Ok(())
}

fn is_ours(finalizer: &str) -> bool {
    kinds::ALL.descriptors().any(|kind| kind.finalizers.contains(&finalizer))
}

async fn refuse_while_running(cluster: &Cluster, settings: &Settings) -> anyhow::Result<()> {
    let namespace = &settings.own_namespace;
    match lease::live_holder(cluster.client(), &settings.namespace).await? {
        Some(holder) => bail!(
            "tailkeeper is running as {holder:?} and would put the finalizers back. Stop it first: \
             kubectl -n {namespace} scale deployment tailkeeper --replicas=0"
        ),
        None => Ok(()),
    }
}

async fn release(cache: &Cache, writer: &Writer, object: &Object) -> anyhow::Result<()> {
    for _ in 0..5 {
        let Some(current) = cache.read(|view| view.object(object.kind, &object.name()).cloned()) else {
            return Ok(());
        };
        let kept: Vec<_> = current.meta.finalizers.iter().filter(|finalizer| !is_ours(finalizer)).collect();
        let resume = cache.read(|view| rollout::resume(view, &current));
        // Nothing would keep its health true.
        let annotations =
            BTreeMap::from_iter(health::ANNOTATIONS.into_iter().chain([failure::ANNOTATION]).map(|key| (key, ())));
        let patch = resume.unwrap_or_else(|| json!({ "metadata": { "finalizers": kept, "annotations": annotations } }));
        match writer.patch(&current, Part::Main, patch).await {
            Ok(_) => return Ok(()),
            Err(WriteError::Stale) => {}
            Err(error) => return Err(Problem::new(Cause::WriteFailed, error).into()),
        }
    }
    bail!("{object:?} keeps changing")
}
