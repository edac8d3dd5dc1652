//! `tailkeeper refresh`: asks the operator to replace inherited Pod templates with its own.

use std::io::Write;
use std::sync::Arc;

use anyhow::bail;
use serde_json::json;
use tailkeeper_engine::{Kind, Object};

use super::connection::require_operator;
use super::context::writer_without_lease;
use super::installed::InstalledArgs;
use super::output::print_progress;
use super::target::Target;
use crate::apply::Step;
use crate::base::{Mode, Subject, printable, problem};
use crate::cache::{Cache, ObjectExt, View};
use crate::ingest::Coverage;
use crate::kinds::has_volatile_recordings;
use crate::records::template::{Inherited, TemplateRecord};
use crate::records::turn::{self, Turn};
use crate::workload::image::may_downgrade;
use crate::workload::inherit::{ALLOW_DOWNGRADE, REFRESH, main_image};

#[derive(clap::Args)]
pub struct Args {
    /// A kind or one object, such as `pg`, `proxygroup/ingress` or `ingress/shop/web`
    #[arg(value_name = "KIND[/NAMESPACE][/NAME]", required_unless_present = "all")]
    target: Option<Target>,
    /// Everything that runs an older Pod template, one workload at a time
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// Replace an image even by one that may be older
    #[arg(long)]
    allow_downgrade: bool,
    /// List what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    installed: InstalledArgs,
}

/// A StatefulSet or Deployment whose Pod template is inherited.
struct InheritedWorkload {
    owner: Subject,
    workload: Arc<Object>,
    inherited: Inherited,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let installed = args.installed.connect(Mode::ReadOnly).await?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    connection.load(&cache, Coverage::Survey).await?;
    require_operator(&cache)?;

    let target = args.target.as_ref();
    if let Some(target) = target {
        require_named_object(&cache, target)?;
    }
    let selected = cache.read(|view| select_workloads(view, target));
    if selected.is_empty() {
        writeln!(std::io::stdout(), "Nothing runs an older Pod template.")?;
        return Ok(());
    }

    let writer = writer_without_lease(connection.cluster.clone(), &cache);
    let is_named = target.is_some_and(Target::has_name);
    let verb = if args.dry_run { "would refresh" } else { "refreshing" };
    for InheritedWorkload { owner, workload, inherited } in &selected {
        if has_volatile_recordings(&inherited.template) && !is_named {
            let line = format!(
                "skipping {owner}: its recordings would be deleted with its Pod; copy them out, then refresh it by \
                 name"
            );
            print_progress(&printable(&line));
            continue;
        }
        if !args.dry_run {
            let mut request = json!({ REFRESH: if args.allow_downgrade { ALLOW_DOWNGRADE } else { "true" } });
            // An object that is named does not wait for others.
            if is_named
                && workload.kind == Kind::STATEFUL_SET
                && matches!(Turn::of(workload), None | Some(Turn::Waiting))
            {
                request[turn::ANNOTATION] = Turn::Now.as_str().into();
            }
            let annotate = Step::Annotate(workload.clone(), request);
            writer.take(annotate).await.map_err(|error| problem!(WriteFailed, "{error}; run this again"))?;
        }
        print_progress(&printable(&format!("{verb} {owner}: {}", inherited.differences.join(", "))));
        if !args.allow_downgrade {
            warn_if_image_is_kept(workload, inherited);
        }
    }
    if !is_named && selected.len() > 1 {
        print_progress(
            "They restart one at a time, and stop at the first that fails; `tailkeeper status` shows what waits.",
        );
    }
    Ok(())
}

/// Fails if the target names an object that does not exist.
fn require_named_object(cache: &Cache, target: &Target) -> anyhow::Result<()> {
    if !target.has_name() {
        return Ok(());
    }
    let exists = cache.read(|view| view.parents().any(|parent| target.matches(&parent.subject())));
    if !exists {
        bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
    }
    Ok(())
}

fn select_workloads(view: &View, target: Option<&Target>) -> Vec<InheritedWorkload> {
    let mut selected = Vec::new();
    for (workload, inherited) in Inherited::all(view) {
        let Some(owner) = workload.owner() else { continue };
        if target.is_none_or(|target| target.matches(owner)) {
            selected.push(InheritedWorkload { owner: owner.clone(), workload: workload.clone(), inherited });
        }
    }
    selected
}

/// A refresh keeps the inherited image if ours may be older.
fn warn_if_image_is_kept(workload: &Object, inherited: &Inherited) {
    let Some(record) = TemplateRecord::of(workload) else { return };
    let current = main_image(&inherited.template);
    let ours = record.image;
    if may_downgrade(current, &ours) {
        let line =
            format!("  it keeps the image {current}, as {ours} may be older; --allow-downgrade replaces that too");
        print_progress(&printable(&line));
    }
}
