//! `tailkeeper refresh`: asks the operator to replace inherited Pod templates with its own.

use std::io::Write;

use anyhow::bail;
use serde_json::json;
use tailkeeper_engine::Writer;

use super::connection::{ConnectionArgs, require_operator};
use super::settings::SettingsArgs;
use super::target::Target;
use crate::apply::Step;
use crate::base::{Mode, printable, problem};
use crate::cache::ObjectExt;
use crate::ingest::Coverage;
use crate::records::template::{Inherited, TemplateRecord};
use crate::workload::image::may_downgrade;
use crate::workload::inherit::{ALLOW_DOWNGRADE, REFRESH, main_image};

#[derive(clap::Args)]
pub struct Args {
    /// A kind or one object, such as `pg`, `proxygroup/ingress` or `ingress/shop/web`
    #[arg(value_name = "KIND[/NAMESPACE][/NAME]", required_unless_present = "all")]
    target: Option<Target>,
    /// Everything that is inherited, at once
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// Replace an image even by one that may be older
    #[arg(long)]
    allow_downgrade: bool,
    /// List what would change, and change nothing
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
    connection.load(&cache, Coverage::Survey).await?;
    require_operator(&cache)?;
    let target = args.target.as_ref();
    if let Some(target) = target.filter(|target| target.names_one())
        && !cache.read(|view| view.parents().any(|parent| target.matches(&parent.subject())))
    {
        bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
    }
    let chosen = cache.read(|view| {
        let all =
            Inherited::all(view).into_iter().filter_map(|(it, kept)| Some((it.owner()?.clone(), it.clone(), kept)));
        Vec::from_iter(all.filter(|(owner, ..)| target.is_none_or(|target| target.matches(owner))))
    });

    let (writer, mut out) = (Writer::new(connection.cluster, cache.engine.clone(), || true), std::io::stdout());
    let request = json!({ REFRESH: if args.allow_downgrade { ALLOW_DOWNGRADE } else { "true" } });
    for (owner, workload, inherited) in &chosen {
        if crate::kinds::has_volatile_recordings(&inherited.template) && !target.is_some_and(Target::names_one) {
            let line = format!("skipping {owner}: its recordings would go with its Pod; copy them out, then name it");
            _ = writeln!(out, "{}", printable(&line));
            continue;
        }
        if !args.dry_run {
            let asked = writer.take(Step::Annotate(workload.clone(), request.clone())).await;
            asked.map_err(|error| problem!(WriteFailed, "{error}; run this again"))?;
        }
        let verb = if args.dry_run { "would refresh" } else { "refreshing" };
        let mut lines = vec![format!("{verb} {owner}: {}", inherited.differences.join(", "))];
        let (from, to) = (main_image(&inherited.template), TemplateRecord::of(workload).map(|record| record.image));
        if let Some(to) = to.filter(|to| !args.allow_downgrade && may_downgrade(from, to)) {
            lines.push(format!(
                "  it keeps the image {from}, as {to} may be older; --allow-downgrade replaces that too"
            ));
        }
        // A reader that leaves early, such as `head`, must not stop the work halfway.
        lines.iter().for_each(|line| _ = writeln!(out, "{}", printable(line)));
    }
    if chosen.is_empty() {
        writeln!(out, "Nothing is inherited.")?;
    }
    Ok(())
}
