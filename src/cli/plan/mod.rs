//! `tailkeeper plan`: what running here would change. It only reads.

mod dry_run;
mod official_settings;
mod render;
mod report;
mod unknown_fields;

use super::context::{reconciler_context, writer_without_lease};
use super::credentials::CredentialArgs;
use super::installed::InstalledArgs;
use super::output::Output;
use crate::base::Mode;
use crate::ingest::Coverage;
use crate::policy::proxy_class::NodePortRange;
use dry_run::DryRun;
use report::PlanReport;

#[derive(clap::Args)]
pub struct Args {
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    credentials: CredentialArgs,
    #[command(flatten)]
    installed: InstalledArgs,
}

/// Returns whether anything would change.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let installed = args.installed.connect(Mode::Reconciling).await?;
    let own_tailnet = args.credentials.client(&installed.settings.login_url)?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    connection.load(&cache, Coverage::Survey).await?;
    // The NodePort range stays unknown: the API server only tells it in answer to an attempted write.
    NodePortRange(None).record(&cache);
    let mut report = cache.read(PlanReport::of_cluster);

    // Writes go to the cache, and never to the API server.
    let in_memory = connection.cluster.clone().in_memory(cache.engine.clone());
    let writer = writer_without_lease(in_memory, &cache);
    let context = reconciler_context(&connection.cluster, &cache, &writer, own_tailnet);
    let dry_run = DryRun::run(&context).await;
    cache.read(|view| report.add_dry_run(view, dry_run));

    args.output.print(&report)?;
    Ok(report.has_changes())
}
