//! `tailkeeper release`: takes off the operator's finalizers and rollout pauses, so that nothing waits for it once it is gone.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::bail;
use serde_json::{Value, json};
use tailkeeper_engine::{Object, Part, WriteError, Writer};

use super::context::writer_without_lease;
use super::installed::{Installed, InstalledArgs};
use super::leader::{self, Leader};
use super::output::print_progress;
use crate::apply::Step;
use crate::base::{Cause, Mode, Problem, printable, problem};
use crate::cache::{Cache, ObjectExt, View};
use crate::ingest::Coverage;
use crate::kinds::{self, rollout};
use crate::records::registration::Registration;
use crate::records::{DeviceRecord, failure, health, parent};

/// How often a patch is tried, if it conflicts with other writes.
const MAX_ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// List the finalizers, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    installed: InstalledArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let installed = args.installed.connect(Mode::ReadOnly).await?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    connection.load(&cache, Coverage::Finalizers).await?;
    if !args.dry_run {
        require_operator_stopped(&installed).await?;
    }

    let objects = cache.read(objects_to_release);
    if args.dry_run {
        for object in &objects {
            print_progress(&format!("would release {}", describe(&cache, object)));
        }
    } else {
        let writer = writer_without_lease(connection.cluster.clone(), &cache);
        release_all(&cache, &writer, &objects).await?;
    }

    if objects.is_empty() {
        writeln!(std::io::stdout(), "No object has a finalizer of the operator.")?;
    }
    Ok(())
}

async fn require_operator_stopped(installed: &Installed) -> anyhow::Result<()> {
    let holder = match leader::find_by_renewal(&installed.connection, &installed.settings).await {
        Leader::Nobody => return Ok(()),
        Leader::Running(holder) => holder,
        Leader::Unknown(cause) => bail!("cannot tell whether tailkeeper has stopped: {}", printable(&cause)),
    };
    bail!("tailkeeper is running as {holder:?} and would put the finalizers back. {}", how_to_stop(installed));
}

fn how_to_stop(installed: &Installed) -> String {
    let scale = |namespace: &str, name: &str| {
        format!("Stop it first: kubectl -n {namespace} scale deployment {name} --replicas=0")
    };
    match &installed.deployment {
        Ok(Some(deployment)) if deployment.keeps_controllers_running() => {
            scale(&deployment.namespace, &deployment.name)
        }
        Ok(_) => {
            "No Deployment keeps it running, so wait until its Pod has ended, or stop that process; then run this again"
                .into()
        }
        Err(_) => scale(&installed.settings.own_namespace, "tailkeeper"),
    }
}

fn objects_to_release(view: &View) -> Vec<Arc<Object>> {
    let mut objects = Vec::new();
    for watch in Coverage::Finalizers.watches(view.settings, kinds::ALL) {
        objects.extend(view.objects(watch.kind).filter(|object| needs_release(object)).cloned());
    }
    // Cluster-scoped objects come first, and within each scope the kinds that have devices.
    objects.sort_by_key(|object| (object.kind.is_namespaced, object.devices().is_none()));
    objects
}

fn needs_release(object: &Object) -> bool {
    object.meta.finalizers.iter().any(|finalizer| is_our_finalizer(finalizer))
        || rollout::is_paused(object)
        || object.meta.annotation(health::HEALTH).is_some()
}

fn is_our_finalizer(finalizer: &str) -> bool {
    kinds::ALL.descriptors().any(|descriptor| descriptor.finalizers.contains(&finalizer))
}

/// Names the object, and the devices that it leaves on the tailnet.
fn describe(cache: &Cache, object: &Object) -> String {
    let record = cache.read(|view| DeviceRecord::of(view, object));
    let devices = record.map(|record| record.devices).unwrap_or_default();
    if devices.is_empty() {
        return format!("{object:?}");
    }
    let ids: Vec<String> = devices.values().map(|device| device.id.to_string()).collect();
    format!("{object:?}; its devices stay on the tailnet: {}", printable(&ids.join(", ")))
}

/// An object that cannot be released does not stop the others.
async fn release_all(cache: &Cache, writer: &Writer, objects: &[Arc<Object>]) -> anyhow::Result<()> {
    let mut failures = 0;
    for object in objects {
        match release(cache, writer, object).await {
            Ok(()) => print_progress(&format!("released {}", describe(cache, object))),
            Err(error) => {
                eprintln!("error: {}", printable(&error.to_string()));
                failures += 1;
            }
        }
    }
    remove_parent_records(cache, writer).await?;

    if failures > 0 {
        let total = objects.len();
        bail!("{failures} of {total} objects are not released; run this again once the errors above are fixed");
    }
    Ok(())
}

async fn release(cache: &Cache, writer: &Writer, object: &Object) -> anyhow::Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        let Some(current) = cache.read(|view| view.object(object.kind, &object.name()).cloned()) else {
            return Ok(());
        };
        let patch = cache.read(|view| release_patch(view, &current));
        match writer.patch(&current, Part::Main, patch).await {
            Ok(_) => return Ok(()),
            Err(WriteError::Stale) => continue,
            Err(error) => return Err(Problem::new(Cause::WriteFailed, error).into()),
        }
    }
    bail!("{object:?} keeps changing; stop whatever edits it, and run this again")
}

/// Resumes a paused rollout. From any other object, removes our finalizers and health annotations.
fn release_patch(view: &View, object: &Object) -> Value {
    if let Some(resume) = rollout::resume(view, object) {
        return resume;
    }
    let other_finalizers: Vec<_> =
        object.meta.finalizers.iter().filter(|finalizer| !is_our_finalizer(finalizer)).collect();

    // With the operator gone, these would go stale.
    let mut removed_annotations = BTreeMap::from(health::ANNOTATIONS.map(|key| (key, Value::Null)));
    removed_annotations.insert(failure::ANNOTATION, Value::Null);

    json!({ "metadata": { "finalizers": other_finalizers, "annotations": removed_annotations } })
}

/// Removes the records by which a later operator would finish the deletion of a released object.
async fn remove_parent_records(cache: &Cache, writer: &Writer) -> anyhow::Result<()> {
    let steps: Vec<Step> = cache.read(|view| view.everything().filter_map(parent_record_removal).collect());
    for step in steps {
        writer.take(step).await.map_err(|error| problem!(WriteFailed, "{error}; run this again"))?;
    }
    Ok(())
}

/// The step that removes the object's record of its parent, if it has one.
fn parent_record_removal(object: &Arc<Object>) -> Option<Step> {
    if let Some(registration) = Registration::read(object) {
        let is_retained_without_holder = registration.holder.uid.is_none();
        if is_retained_without_holder {
            return None;
        }
        return Some(Step::Delete(object.clone()));
    }
    if object.owner().is_some() && object.meta.annotation(parent::ANNOTATION).is_some() {
        return Some(Step::Annotate(object.clone(), json!({ parent::ANNOTATION: null })));
    }
    None
}
