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
use super::setting_values::{SETTINGS_HELP, show_settings};
use crate::base::Mode;
use crate::ingest::Coverage;
use crate::policy::proxy_class::NodePortRange;
use dry_run::DryRun;
use report::PlanReport;

/// The settings that change what the operator would write.
const SHOWN_SETTINGS: &[&str] = &[
    "own-namespace",
    "login-server",
    "ingress-class",
    "default-load-balancer",
    "shared-acme-account-key",
    "operator-secret",
    "api-server-proxy",
    "hostname",
    "initial-tags",
    "proxy-image",
    "k8s-proxy-image",
    "recorder-image",
    "proxy-tags",
    "proxy-firewall-mode",
    "default-proxy-class",
    "proxy-priority-class",
    "disruption-budgets",
    "egress-network-policies",
    "disable-rules",
    "cluster-domain",
];

#[derive(clap::Args)]
#[command(mut_args(show_settings(SHOWN_SETTINGS)), after_help = SETTINGS_HELP)]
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
